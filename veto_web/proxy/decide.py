"""POST /v1/decide and /v1/results."""

from veto_core.call import as_text
from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import load
from veto_gate.api_error import ApiError
from veto_gate.decide import DecideSchema, ResultSchema, UnreadableConversation, answer, arm_of
from veto_gate.result_log import Awaited, log_results
from veto_web.app_state import AppServices
from veto_web.proxy.checkpoint_parts import parts_for
from veto_web.proxy.origin import Environ, agent_of, live_caller

_DECIDE, _RESULT = DecideSchema(), ResultSchema()


def decide(services: AppServices, environ: Environ, body: Json) -> Json:
    asked = load(_DECIDE, body, "The body")
    if not (asked.get("gate") or services.config.force_arm or agent_of(services, environ)):
        raise BadInput("The body: gate: is missing. Name a judge, or layers such as a+b+c.")
    caller = live_caller(services, environ, None, arm_of(asked))
    try:
        decided = answer(parts_for(services, caller.origin.run), caller, asked)
    except UnreadableConversation as error:
        raise ApiError(400, str(error), "unreadable_conversation", "messages") from None
    if decided["decision"] == "allow":
        call_id = decided["call_id"]
        key = _key(call_id, caller.agent)
        services.awaited.expect([(key, Awaited(caller.origin.run, call_id))])
    return decided


def take_result(services: AppServices, body: Json, agent: str | None = None) -> Json:
    given = load(_RESULT, body, "The body")
    call_id = given["call_id"]
    results = [(_key(call_id, agent), as_text(given["result"]))] if call_id.isascii() else []
    if not any(log_results(services.awaited, lambda run: services.audit_log(run).append, results)):
        message = (
            "call_id: no call awaits a result under this id. It must be one that /v1/decide "
            "allowed, and that has no result yet."
        )
        raise ApiError(404, message, "call_not_found", "call_id")
    return {"call_id": call_id, "outcome": "returned"}


def _key(call_id: str, agent: str | None) -> str:
    return f"decided@{agent}:{call_id}" if agent else f"decided:{call_id}"
