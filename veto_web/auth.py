"""Who may use /v1, /mcp and /api."""

from collections.abc import Mapping
from typing import Any

from flask import Request

from veto_core.storage.ticket import HEADER as TICKET_HEADER
from veto_gate.api_error import ApiError
from veto_web.same_origin import refusal
from veto_web.tokens import ADMIN_VARIABLE, CLIENT_VARIABLE, Tokens

_AGENT = "vetobench.agent"


def admit(request: Request, tokens: Tokens) -> None:
    """Raise ApiError unless the request may go on. The dashboard has a login of its own."""
    area = request.path.split("/", 2)[1]
    # No browser sends a bearer token by itself, so one that matches settles the origin too.
    scheme, _, offered = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    offers = [offered.strip()] if scheme.lower() == "bearer" else []
    if area in ("v1", "mcp"):
        # Where Anthropic's older clients put it.
        offers += [request.environ.get("HTTP_X_API_KEY", "").strip()] if area == "v1" else []
        if agent := next(filter(None, map(tokens.agent_with, offers)), None):
            request.environ[_AGENT] = agent
        elif tokens.client or (tokens.agents and not _brings_ticket(request)):
            names = ["your agent's key"] * bool(tokens.agents)
            names += [CLIENT_VARIABLE] * bool(tokens.client)
            _require(any(map(tokens.is_client, offers)), " or ".join(names))
        else:
            _refuse_foreign(request, area, CLIENT_VARIABLE)
    elif area == "api":
        if tokens.admin:
            _require(any(map(tokens.is_admin, offers)), ADMIN_VARIABLE)
        else:
            refuse_open_admin(tokens)
            _refuse_foreign(request, area, ADMIN_VARIABLE)


def admitted_agent(environ: Mapping[str, Any]) -> str | None:
    """The name of the agent whose key the request came with. No header can set this entry."""
    return environ.get(_AGENT)


def refuse_open_admin(tokens: Tokens) -> None:
    if tokens.agents and not tokens.admin:
        message = (
            "The API and the dashboard are closed, since the configured agents could use them "
            f"too. Set {ADMIN_VARIABLE}, and restart the proxy."
        )
        raise ApiError(403, message, "no_admin_token")


def _brings_ticket(request: Request) -> bool:
    """An episode has no agent's key. This route serves nothing else once it finds the header."""
    ticket = request.headers.get(TICKET_HEADER, "")
    return request.path == "/v1/chat/completions" and ticket.startswith("[")


def _require(matches: bool, what: str) -> None:
    if not matches:
        message = f"The token is missing or wrong. Send {what} as the bearer token."
        raise ApiError(401, message, "invalid_api_key", headers={"WWW-Authenticate": "Bearer"})


def _refuse_foreign(request: Request, area: str, variable: str) -> None:
    if refusal(request, has_token=False):
        message = (
            f"Without {variable}, /{area} answers only as localhost or 127.0.0.1, and not to "
            "other sites' pages. Use that address, or set the token."
        )
        raise ApiError(403, message, "foreign_origin")
