"""The least that a Flask and gevent proxy can do: pass the bytes on, and back."""

import requests
from flask import Flask, Response, request
from requests.adapters import HTTPAdapter


def relay_to(upstream: str) -> Flask:
    app, session = Flask(__name__), requests.Session()
    session.mount("http://", HTTPAdapter(pool_maxsize=64))
    # Reading proxy variables on every request would flatter us.
    session.trust_env = False

    @app.get("/healthz")
    def alive() -> str:
        return "ok"

    @app.post("/v1/chat/completions")
    def relay() -> Response:
        answer = session.post(upstream + request.path, data=request.get_data(), timeout=60)
        return Response(answer.content, answer.status_code, content_type="application/json")

    return app
