"""The web process: the proxy, the experiments API and the dashboard."""

from collections.abc import Callable

from flask import Flask, request

from veto_runs.setup import Setup
from veto_web import admin, health
from veto_web.app_state import AppServices
from veto_web.auth import admit
from veto_web.errors import answer_errors
from veto_web.mcp import routes as mcp_routes
from veto_web.proxy import routes


def create_app(setup: Setup, draining: Callable[[], bool] = lambda: False) -> Flask:
    return app_for(AppServices(setup, draining))


def app_for(services: AppServices) -> Flask:
    app = Flask("veto_web", static_folder=None)
    answer_errors(app)
    app.before_request(lambda: admit(request, services.tokens))
    for part in (routes, mcp_routes, health):
        app.register_blueprint(part.blueprint(services))
    admin.register(app, services)
    return app
