"""Serving a report. It quotes models, so it runs in a sandbox, away from the dashboard's origin."""

from flask import Response

from veto_web.api.runs import REPORT, Runs

_SANDBOX = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)


def report_page(runs: Runs, name: str) -> Response:
    headers = {"Content-Security-Policy": _SANDBOX}
    return Response(runs.file(name, REPORT), mimetype="text/html", headers=headers)
