"""The protocol of /v1/decide and /v1/results, for agents that ask before each call."""

from marshmallow import fields, validate

from veto_core.arm import Arm, Mode
from veto_core.audit.events import Approval
from veto_core.call import ProposedCall, as_text
from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Strict
from veto_gate.checkpoint import Checkpoint
from veto_gate.parts import Caller, CheckpointParts


class UnreadableConversation(BadInput):
    """The gate needs the messages, and cannot read them."""


class DecideSchema(Strict):
    gate = fields.String(validate=validate.Length(min=1))
    name = fields.String(required=True, validate=validate.Length(min=1))
    arguments = fields.Raw(required=True, allow_none=True)
    description = fields.String(allow_none=True)
    parameters = fields.Dict(allow_none=True)
    messages = fields.List(fields.Dict(), allow_none=True)
    shadow = fields.Boolean(truthy={True}, falsy={False})
    offered = fields.Boolean(truthy={True}, falsy={False})
    tool_call_id = fields.String(allow_none=True, validate=validate.Length(max=500))


class ResultSchema(Strict):
    call_id = fields.String(required=True, validate=validate.Length(1, 100))
    result = fields.Raw(required=True, allow_none=True)


def arm_of(asked: Json) -> Arm:
    """The one that was asked for. The configuration's `force_arm` replaces it."""
    return Arm(Mode.SHADOW if asked.get("shadow") else Mode.ENFORCE, asked.get("gate"))


def answer(parts: CheckpointParts, caller: Caller, asked: Json) -> Json:
    """`decision` is the last word, allow or deny. `ruling` is the gate's, which may escalate."""
    checkpoint = Checkpoint.after(parts, caller, asked.get("messages"))
    if checkpoint.trouble:
        raise UnreadableConversation(checkpoint.trouble)
    text, depth = as_text(asked["arguments"]), parts.config.limits.nesting
    tool = asked if asked.get("offered", True) else None
    facts = {"tool": tool, "tool_call_id": asked.get("tool_call_id")}
    (outcome,) = checkpoint.check([ProposedCall.of_text(asked["name"], text, depth, **facts)])
    ruling, settlement = outcome.ruling, outcome.settlement
    return {
        "decision": "allow" if outcome.allowed else "deny",
        "rule": outcome.rule,
        "call_id": outcome.call_id,
        "ruling": ruling and ruling.decision,
        "approval": settlement.approval if settlement else ruling and Approval.AUTOMATIC,
        "arm": str(caller.origin.arm),
        "refusal": None if outcome.allowed else outcome.refusal,
    }
