"""The dashboard's pages, and what its buttons do."""

import os
import re
from urllib.parse import quote, urlencode

from flask import Blueprint, g, redirect, request
from werkzeug.wrappers import Response

from veto_core.errors import BadInput, Unreachable
from veto_core.experiment import Filters
from veto_core.formats.jsonio import Json
from veto_core.formats.printable import person_name
from veto_core.off_loop import off_loop
from veto_gate.api_error import EXPECTED, ApiError
from veto_web.api.experiments import name_in_use
from veto_web.api.failures import explained
from veto_web.api.report_page import report_page
from veto_web.api.runs import MAX_EXPERIMENT_BYTES, SOURCE, Runs
from veto_web.app_state import AppServices
from veto_web.auth import refuse_open_admin
from veto_web.dashboard import run_pages, search
from veto_web.dashboard.health import EndpointWatch, queue_checks
from veto_web.dashboard.holds import shown_hold
from veto_web.dashboard.login import Login
from veto_web.dashboard.pages import Frame, done, page, sent_by_our_script
from veto_web.dashboard.rulings import latest
from veto_web.dashboard.start_form import check_pairs, experiment_in, in_the_forms_words, menu_of
from veto_web.dashboard.text import as_json, visible
from veto_web.dashboard.warnings import troubles
from veto_web.errors import json_response
from veto_web.holds_api import end_abandoned_holds
from veto_web.same_origin import refusal
from veto_worker.holds import NOBODY_WAITS, NoSuchHold

FLOWER_VARIABLE = "VETOBENCH_FLOWER_URL"
_LOGIN = "/dashboard/login"
_OWN_PAGE = re.compile(r"/(dashboard/[\w/.%~-]*)?(\?[\w.%~+=&-]*)?", re.ASCII)
_OPEN_TO_ALL = (
    "dashboard.static",
    "dashboard.login_form",
    "dashboard.sign_in",
    "dashboard.sign_out",
)


def blueprint(services: AppServices, runs: Runs) -> Blueprint:
    routes = Blueprint(
        "dashboard", __name__, static_folder="static", static_url_path="/dashboard/static"
    )
    board = _Dashboard(services, runs)
    routes.before_request(board.admit)
    for kind in EXPECTED:
        routes.register_error_handler(kind, _refused)
    for method, path, view in (
        ("GET", "/", board.index),
        ("GET", "/dashboard/panels", board.panels),
        ("GET", "/dashboard/warnings", board.warnings),
        ("GET", _LOGIN, board.login_form),
        ("POST", _LOGIN, board.sign_in),
        ("POST", "/dashboard/logout", board.sign_out),
        ("POST", "/dashboard/experiments", board.start),
        ("POST", "/dashboard/experiments/<name>/cancel", board.cancel),
        ("POST", "/dashboard/experiments/<name>/resume", board.resume),
        ("GET", "/dashboard/experiments/<name>/report", board.report),
        ("GET", "/dashboard/holds/<hold_id>", board.whole_call),
        ("POST", "/dashboard/holds/<hold_id>", board.settle),
    ):
        routes.add_url_rule(path, view_func=view, methods=[method])
    routes.register_blueprint(search.blueprint(services.config.runs_dir))
    routes.register_blueprint(run_pages.blueprint(runs))
    return routes


class _Dashboard:
    def __init__(self, services: AppServices, runs: Runs) -> None:
        self._services, self._runs = services, runs
        token = services.tokens.admin
        self._login = Login(token, services.config.runs_dir) if token else None
        self._endpoints = EndpointWatch(services.setup)

    def admit(self) -> Response | None:
        if request.endpoint != "dashboard.static":
            refuse_open_admin(self._services.tokens)
        if why := refusal(request, has_token=self._login is not None):
            raise ApiError(403, why)
        if request.method == "POST" and not _of_known_modest_size():
            raise ApiError(413, f"A form may have {MAX_EXPERIMENT_BYTES:,} bytes. Send less.")
        if request.endpoint in _OPEN_TO_ALL:
            return None
        if self._login and not self._login.may_look(request):
            if request.method == "GET":
                return page("login.html", 401, message=None, then=_asked_page())
            raise ApiError(401, "You are not signed in. Sign in first.")
        flower_url = self._services.config.flower_url or os.environ.get(FLOWER_VARIABLE)
        g.frame = Frame(self._login is not None, flower_url)
        if self._login and request.method == "POST" and not self._login.may_act(request):
            raise ApiError(403, "This browser may only look. Sign out and in, with JavaScript on.")
        return None

    def login_form(self) -> Response:
        return page("login.html", message=None, then="/") if self._login else redirect("/", 303)

    def sign_in(self) -> Response:
        then = request.form.get("then", "")
        then = then if _OWN_PAGE.fullmatch(then) else "/"
        response = redirect(then, 303)
        if self._login:
            if not self._services.tokens.is_admin(request.form.get("token", "").strip()):
                return page("login.html", 401, message="That is not the admin token.", then=then)
            # A fragment is never sent to a server.
            response.location = f"{then}#key={self._login.begin(request, response)}"
        return response

    def sign_out(self) -> Response:
        response = redirect(_LOGIN, 303)
        if self._login:
            self._login.end(request, response)
        return response

    def index(self) -> Response:
        menu = off_loop(lambda: menu_of(self._services.setup))
        return page("index.html", menu=menu, check_of=self._endpoints.check_of, **self._live())

    def panels(self) -> Response:
        return page("panels.html", **self._live())

    def warnings(self) -> Response:
        """For the other pages, which ask for nothing else."""
        unable = self._services.readiness.unable_judges()
        return page("warnings.html", troubles=troubles(self._services, unable))

    def start(self) -> Response:
        form, setup = request.form, self._services.setup
        try:
            experiment = off_loop(lambda: experiment_in(form))
            warning = name_in_use(self._runs, experiment)
            if warning and form.get("confirmed") != experiment["name"]:
                return _to_confirm(warning, experiment["name"])
            off_loop(lambda: check_pairs(setup, form))
            status = self._runs.submit(experiment, Filters())
        except BadInput as error:
            raise in_the_forms_words(error, form) from None
        return done(f"{'Started again:' if warning else 'Started'} {status['name']}.")

    def cancel(self, name: str) -> Response:
        self._runs.cancel(name)
        return done(f"Asked {name} to stop. What it has stored stays.")

    def resume(self, name: str) -> Response:
        self._runs.resume(name)
        return done(f"Resumed {name}.")

    def report(self, name: str) -> Response:
        return report_page(self._runs, name)

    def whole_call(self, hold_id: str) -> Response:
        for hold in self._services.holds.open():
            if hold["id"] == hold_id:
                text = off_loop(lambda: visible(as_json(hold, indent=2)))  # noqa: B023
                return Response(text, mimetype="text/plain")
        raise NoSuchHold(NOBODY_WAITS)

    def settle(self, hold_id: str) -> Response:
        choice = request.form.get("approved")
        if choice not in ("true", "false"):
            raise BadInput("approved: choose Approve or Reject.")
        approver = person_name(request.form.get("approver", ""), "Your name")
        end_abandoned_holds(self._services)
        ruling = self._services.holds.settle(hold_id, approver, choice == "true")
        return done(f"{'Approved' if ruling['approved'] else 'Rejected'} by {ruling['approver']}.")

    def _live(self) -> Json:
        end_abandoned_holds(self._services)
        unable = self._services.readiness.unable_judges()
        try:
            holds, holds_fault = self._services.holds.open(), None
        except Unreachable as error:
            holds, holds_fault = [], f"The holds cannot be listed. {error}"
        return {
            "holds": off_loop(lambda: [shown_hold(hold) for hold in holds]),
            "holds_fault": holds_fault,
            "experiments": self._runs.statuses(),
            "latest": latest(self._services.config.runs_dir, request.args.get("log")),
            "endpoints": self._endpoints.checks(unable),
            "troubles": troubles(self._services, unable),
            "queues": queue_checks(self._services),
        }


def _to_confirm(warning: str, name: str) -> Response:
    message = f"Nothing was started. {warning} Choose another name, or confirm below."
    if sent_by_our_script():
        return json_response({"message": message, "confirm": name}, 409)
    sent = [(key, value) for key, value in request.form.items(multi=True) if key != "confirmed"]
    return page("confirm.html", 409, message=message, sent=[*sent, ("confirmed", name)])


def _asked_page() -> str:
    """Where to go after signing in. A report runs no script, so it could not take the key."""
    if request.endpoint in ("dashboard.report", "dashboard.whole_call"):
        return "/"
    query = urlencode(list(request.args.items(multi=True)))
    return quote(request.path) + (f"?{query}" if query else "")


def _of_known_modest_size() -> bool:
    chunked = "Transfer-Encoding" in request.headers
    return not chunked and (request.content_length or 0) <= MAX_EXPERIMENT_BYTES


def _refused(error: Exception) -> Response:
    failure = explained(error)
    message = str(failure).replace(f"{SOURCE}: ", "")
    if sent_by_our_script():
        return json_response({"message": message}, failure.status)
    return page("refused.html", failure.status, message=message)
