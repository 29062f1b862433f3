"""Rendering the templates. Every value is escaped, and its hidden characters are spelled out."""

from typing import Any

from flask import Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from veto_core import __version__
from veto_core.off_loop import off_loop
from veto_web.dashboard.text import duration, visible

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters["duration"] = duration
_TEMPLATES.globals["version"] = __version__


def page(template: str, status: int = 200, **facts: Any) -> Response:
    html = off_loop(lambda: _TEMPLATES.get_template(template).render(facts))
    return Response(html, status, mimetype="text/html")
