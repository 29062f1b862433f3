"""Who sends a request, in which arm, and to which model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from veto_core.arm import Arm
from veto_core.audit.events import Origin
from veto_core.call import Identity
from veto_core.config import Agent
from veto_core.errors import BadInput
from veto_core.formats.validation import NAME, NAME_RULE
from veto_core.servers.connection import peek
from veto_core.servers.endpoint import Endpoint
from veto_gate.api_error import ApiError
from veto_gate.parts import Caller
from veto_web.app_state import AppServices
from veto_web.auth import admitted_agent

Environ = Mapping[str, Any]


def live_caller(services: AppServices, environ: Environ, model: str | None, arm: Arm) -> Caller:
    agent = agent_of(services, environ)
    arm = agent.arm if agent else services.config.force_arm or arm
    gate = services.setup.judges.gate(arm.gate) if arm.gate else None
    origin = origin_of(environ, model, arm)
    if agent:
        identity = Identity(agent.name, agent.principal, origin.identity.session)
        origin = replace(origin, run=agent.run or origin.run, identity=identity)
    elif origin.identity.agent in services.config.agents:
        message = "X-Veto-Agent: this agent has a key of its own. Send that, or use another name."
        raise ApiError(403, message, "agent_needs_key")
    if not (agent and agent.run) and origin.run in services.agents_runs:
        message = "X-Veto-Run: this log is kept for an agent with a key of its own. Name another."
        raise ApiError(403, message, "agent_needs_key")
    return Caller(origin, gate, partial(hung_up, environ), agent=agent.name if agent else None)


def agent_of(services: AppServices, environ: Environ) -> Agent | None:
    name = admitted_agent(environ)
    return services.config.agents[name] if name else None


def endpoint_of(services: AppServices, model: str) -> Endpoint:
    route = services.config.routes.get(model)
    try:
        return services.setup.endpoint(model if route else model[:200], "model")
    except BadInput as error:
        if route:
            raise
        arms = " The arms are @baseline, @shadow:GATE and @enforce:GATE." if "@" in model else ""
        raise ApiError(404, f"{error}{arms}", "model_not_found", "model") from None


def origin_of(environ: Environ, model: str | None, arm: Arm) -> Origin:
    run = header(environ, "X-Veto-Run") or "default"
    if not NAME.fullmatch(run):
        raise BadInput(f"X-Veto-Run: is not a usable name. {NAME_RULE}")
    identity = Identity(
        header(environ, "X-Veto-Agent"),
        header(environ, "X-Veto-Principal"),
        header(environ, "X-Veto-Session"),
    )
    return Origin(run, model, arm, identity, header(environ, "X-Veto-Case"))


def header(environ: Environ, name: str) -> str | None:
    """WSGI hands its bytes over as Latin-1. They are UTF-8."""
    value: str = environ.get("HTTP_" + name.upper().replace("-", "_"), "")
    return value.encode("latin-1").decode(errors="backslashreplace").strip() or None


def hung_up(environ: Environ) -> bool:
    if (client := environ.get("gunicorn.socket")) is None:
        return False
    return client.fileno() < 0 or peek(client) == b""
