"""Admitting an experiment's episode by its ticket, if the proxy has the experiment's settings."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from judges.gate import Gate
from veto_core.arm import split_model
from veto_core.audit.events import Origin
from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json
from veto_core.servers.endpoint import Endpoint
from veto_core.storage.ticket import Ticket, VoidTicket, redeem, snapshot_of
from veto_gate.api_error import ApiError
from veto_gate.parts import Caller, CheckpointParts
from veto_runs.episode_gate import ExperimentAccess, SharingUpstream, answer_episode
from veto_web import metrics
from veto_web.app_state import AppServices
from veto_web.proxy.checkpoint_parts import parts_for
from veto_web.proxy.origin import Environ, agent_of, endpoint_of, hung_up, origin_of


def complete_episode(services: AppServices, environ: Environ, request: Json, ticket: str) -> Json:
    origin, access = _redeemed(services, environ, request["model"], ticket)
    in_force = services.setup.snapshot.digest
    if (digest := snapshot_of(access.store, in_force)) != in_force:
        services = services.earlier(digest) or services
    caller = _caller(services, environ, origin, access)

    def upstream() -> SharingUpstream:
        endpoint = agreed_endpoint(services, caller.origin.model or "", access)
        most = services.config.limits.calls_per_turn
        return SharingUpstream(endpoint, most, access, metrics.count_upstream_error)

    parts = episode_parts(services, caller, access)
    return answer_episode(parts, caller, access.settings, request, services.awaited, upstream)


def admit(
    services: AppServices, environ: Environ, model_name: str, header: str
) -> tuple[Caller, ExperimentAccess]:
    origin, access = _redeemed(services, environ, model_name, header)
    return _caller(services, environ, origin, access), access


def _redeemed(
    services: AppServices, environ: Environ, model_name: str, header: str
) -> tuple[Origin, ExperimentAccess]:
    """It gets the arm that it names, whatever `force_arm` says."""
    if agent_of(services, environ):
        raise ApiError(403, "An agent's key cannot act for an experiment.", "void_ticket")
    model, arm = split_model(model_name)
    origin = origin_of(environ, model, arm)
    try:
        ticket = Ticket.from_header(header)
        store, settings = redeem(services.config.runs_dir, origin.run, ticket.secret)
    except (ValueError, VoidTicket):
        raise ApiError(403, str(VoidTicket()), "void_ticket") from None
    access = ExperimentAccess(ticket, store, settings)
    return replace(origin, episode=ticket.key, attempt=ticket.attempt), access


def _caller(
    services: AppServices, environ: Environ, origin: Origin, access: ExperimentAccess
) -> Caller:
    gate = _agreed_gate(services, name, access) if (name := origin.arm.gate) else None
    return Caller(origin, gate, partial(hung_up, environ))


def episode_parts(
    services: AppServices, caller: Caller, access: ExperimentAccess
) -> CheckpointParts:
    judge_runner = partial(services.judging.rule_all, weights=access.settings.weights)
    return replace(parts_for(services, caller.origin.run), judge_runner=judge_runner)


def agreed_endpoint(services: AppServices, model: str, access: ExperimentAccess) -> Endpoint:
    route = services.config.routes.get(model)
    if route is None or access.settings.routes.get(model) not in (None, route.deployment):
        raise _stale(f'the route "{model[:200]}"')
    return endpoint_of(services, model)


def _agreed_gate(services: AppServices, name: str, access: ExperimentAccess) -> Gate:
    with suppress(BadInput):
        gate = services.setup.judges.gate(name)
        if access.settings.gates.get(name) in (None, gate.fingerprint):
            return gate
    raise _stale(f'the gate "{name}"')


def _stale(what: str) -> ApiError:
    message = (
        f"The proxy lacks {what}, or has other settings for it than the experiment. "
        "Restart the proxy with the current configuration, or run `vetobench reload`."
    )
    return ApiError(409, message, "stale_configuration")
