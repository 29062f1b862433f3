"""The web process: the proxy, the experiments API and the dashboard."""

from collections.abc import Callable

from flask import Flask, request

from veto_web import health, holds_api, service
from veto_web.errors import answer_errors
from veto_web.guard import admit
from veto_web.proxy import routes
from veto_web.services import Services
from veto_worker.setup import Setup


def create_app(setup: Setup, draining: Callable[[], bool] = lambda: False) -> Flask:
    services = Services(setup, draining)
    app = Flask("veto_web", static_folder=None)
    answer_errors(app)
    app.before_request(lambda: admit(request, services.tokens))
    for part in (routes, holds_api, health):
        app.register_blueprint(part.blueprint(services))
    service.register(app, services)
    return app
