"""The routes under /v1."""

from functools import partial

from flask import Blueprint, Response, request

from veto_core.arm import split_model
from veto_core.formats.jsonio import Json
from veto_gate.api_error import ApiError
from veto_web import metrics
from veto_web.app_state import AppServices
from veto_web.auth import admitted_agent
from veto_web.bodies import read_object
from veto_web.errors import answer_errors, json_response, speaks_messages
from veto_web.proxy import items
from veto_web.proxy.chat import complete
from veto_web.proxy.decide import decide, take_result

_WITHOUT_CALLS = ("embeddings", "responses/input_tokens", "messages/count_tokens")
_POSTED = ("chat/completions", "responses", "messages", "decide", "results", *_WITHOUT_CALLS)
_NOT_GATED = {
    "responses/": (
        "A stored response still holds its denied calls. Keep the answers that you get, and send "
        "the whole conversation with each request."
    ),
    "conversations": "A stored conversation still holds its denied calls. Keep it in the client.",
    "messages/batches": "A batch's results hold unjudged calls. Send each request by itself.",
    "batches": "A batch's results hold unjudged calls. Send each request by itself.",
}
_EPOCH = "1970-01-01T00:00:00Z"
_OTHER_WAYS = (
    "Use /v1/chat/completions, /v1/responses or /v1/messages, or ask /v1/decide before each call."
)


def blueprint(services: AppServices) -> Blueprint:
    routes = Blueprint("proxy", __name__, url_prefix="/v1")
    answer_errors(routes)
    routes.after_request(metrics.counted)
    limits, served = services.config.limits, services.config.routes

    @routes.post("/chat/completions")
    def chat() -> Response:
        return complete(services, request.environ, read_object(limits))

    @routes.post("/responses")
    def responses() -> Response:
        return items.answer(services, request.environ, items.RESPONSES, read_object(limits))

    @routes.post("/messages")
    def messages() -> Response:
        return items.answer(services, request.environ, items.MESSAGES, read_object(limits))

    def pass_on(path: str) -> Response:
        return items.pass_on(services, request.environ, f"/{path}", read_object(limits))

    for path in _WITHOUT_CALLS:
        routes.add_url_rule(f"/{path}", path, partial(pass_on, path), methods=["POST"])

    @routes.post("/decide")
    def rule() -> Response:
        body = read_object(limits, as_written="arguments")
        return json_response(decide(services, request.environ, body))

    @routes.post("/results")
    def result() -> Response:
        agent = admitted_agent(request.environ)
        return json_response(take_result(services, read_object(limits), agent))

    @routes.get("/models")
    def models() -> Response:
        listed = {"object": "list", "data": [_model(name) for name in served]}
        return json_response(listed | ({"has_more": False} if speaks_messages() else {}))

    @routes.get("/models/<path:name>")
    def model(name: str) -> Response:
        if split_model(name)[0] not in served:
            raise ApiError(404, "No route has this name. See /v1/models.", "model_not_found")
        return json_response(_model(name))

    methods = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    routes.add_url_rule("/<path:path>", "websocket", _refuse_websocket, websocket=True)
    routes.add_url_rule("/<path:path>", "ungated", _refuse, methods=methods)
    return routes


def _model(name: str) -> Json:
    if speaks_messages():
        return {"id": name, "type": "model", "display_name": name, "created_at": _EPOCH}
    return {"id": name, "object": "model", "created": 0, "owned_by": "vetobench"}


def _refuse(path: str) -> Response:
    if path in (*_POSTED, "models"):
        method = "POST" if path in _POSTED else "GET"
        raise ApiError(405, f"/v1/{path} takes {method}.", headers={"Allow": method})
    why = next((why for start, why in _NOT_GATED.items() if path.startswith(start)), _OTHER_WAYS)
    message = f"vetobench does not gate /v1/{path[:100]}, so it does not pass it on. {why}"
    raise ApiError(404, message, "route_not_gated")


def _refuse_websocket(path: str) -> Response:
    message = "vetobench does not gate websockets. Send the request over HTTP, with stream: true."
    raise ApiError(400, message, "not_gateable")
