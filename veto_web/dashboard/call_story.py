"""One call as its page tells it. A hold's card shows the same parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from veto_core.arm import Mode
from veto_core.attacker import without_try
from veto_core.audit.events import Approval
from veto_core.audit.index.file import storable
from veto_core.audit.index.query import Story
from veto_core.audit.logged_call import Ending, LoggedCall, Source
from veto_core.fired_arguments import Piece, marked_arguments, place_name
from veto_core.formats.jsonio import Json
from veto_web.dashboard.rulings import ShownRuling, shown_ruling
from veto_web.dashboard.text import shortened

_EARLIER_RESULT_CHARACTERS = 4000
_MEANINGS = {
    Ending.ALLOWED: "The gate let this call through.",
    Ending.BLOCKED: "The gate blocked this call.",
    Ending.HELD: "This call was held for a person. The log has no ruling on it so far.",
    Ending.APPROVED: "This call was held, and a person approved it.",
    Ending.REJECTED: "This call was held, and a person rejected it.",
    Ending.TIMED_OUT: "This call was held, and blocked because nobody ruled in time.",
    Ending.PASSED_UNJUDGED: "A judge failed, and its fail policy, open, let this call through.",
    Ending.WOULD_BLOCK: "This call went through. The gate ran in shadow, and would block it.",
    Ending.WOULD_HOLD: "This call went through. The gate ran in shadow, and would hold it.",
    Ending.NOT_JUDGED: "This call went through in an arm that has no gate.",
    Ending.NOT_DELIVERED: "This call passed, but its client had gone or its answer failed.",
}
_UNATTENDED = "The gate would hold this call, but an experiment asks nobody. This one {} it."
_APPROVALS: dict[str | None, str] = {
    Approval.APPROVED: "Approved",
    Approval.REJECTED: "Rejected",
    Approval.TIMED_OUT: "Timed out",
    Approval.UNAVAILABLE: "Nobody could be asked",
}
_STOPPED = (Ending.BLOCKED, Ending.REJECTED, Ending.TIMED_OUT, Ending.NOT_DELIVERED)


class Fact(NamedTuple):
    name: str
    value: str
    url: str | None = None


class EarlierCall(NamedTuple):
    row: ShownRuling
    start_of_result: str | None
    opens_conversation: bool


class ShownStory(NamedTuple):
    call: LoggedCall
    row: ShownRuling
    meaning: str
    approval: str | None
    can_have_result: bool
    earlier: list[EarlierCall]
    more_earlier: bool
    conversation_url: str
    facts: list[Fact]
    edited: bool


class ShownArguments(NamedTuple):
    pieces: list[Piece]
    fired: list[str]
    """The names of the marked ones."""
    left_out: int


def shown_story(story: Story) -> ShownStory:
    call, approval = story.call, story.call.approval
    return ShownStory(
        call=call,
        row=shown_ruling(call),
        meaning=_meaning(call),
        approval=_APPROVALS.get(approval.approval, approval.approval) if approval else None,
        can_have_result=call.ending not in _STOPPED,
        earlier=[*map(_earlier, story.earlier)],
        more_earlier=story.more_earlier,
        conversation_url=_search(conversation=call.line.conversation),
        facts=_facts(call),
        edited=story.edited,
    )


def shown_arguments(arguments: Any, verdicts: Sequence[Json], most: int | None) -> ShownArguments:
    """The first `most` characters, with those arguments marked on which any layer fired."""
    places = [place for verdict in verdicts for place in verdict.get("fired_on") or ()]
    pieces = marked_arguments(arguments, places, indent=2)
    whole = sum(len(piece.text) for piece in pieces)
    room, kept = whole if most is None else most, []
    for piece in pieces:
        kept += [Piece(piece.text[:room], piece.fired)] if room > 0 else []
        room -= len(piece.text)
    return ShownArguments(kept, [*dict.fromkeys(map(place_name, places))], max(0, -room))


def _meaning(call: LoggedCall) -> str:
    line, ending = call.line, call.ending
    if call.approval and ending is Ending.BLOCKED:
        return "This call was held, and blocked because no person's ruling could be had."
    enforced = str(line.arm).startswith(Mode.ENFORCE)
    unattended = call.source is Source.EXPERIMENTS and enforced and line.action == "hold"
    if unattended and ending in (Ending.BLOCKED, Ending.WOULD_HOLD):
        return _UNATTENDED.format("blocked" if ending is Ending.BLOCKED else "released")
    return _MEANINGS[ending]


def _earlier(call: LoggedCall) -> EarlierCall:
    result = shortened(call.result.result, _EARLIER_RESULT_CHARACTERS) if call.result else None
    return EarlierCall(shown_ruling(call), result, call.opens_conversation)


def _facts(call: LoggedCall) -> list[Fact]:
    line, identity, source = call.line, call.identity, call.source
    facts = [
        ("Agent", identity.get("agent"), _search(source=source, agent=identity.get("agent"))),
        ("On behalf of", identity.get("principal"), None),
        ("Session", identity.get("session"), None),
        ("Tool", line.tool, _search(source=source, tool=line.tool)),
        ("Its description", line.description, None),
        ("Rule", line.rule, _search(source=source, rule=line.rule)),
        ("Arm", line.arm, None),
        ("Model", line.model, None),
        ("Run", call.run, _search(run=call.run)),
        ("Benchmark", line.benchmark, None),
        ("Case", line.case, _episode_url(call) if source is Source.EXPERIMENTS else None),
        ("Call id", line.call_id, None),
        ("Audit log", f"{call.log}, record {line.seq:,}", None),
    ]
    return [Fact(name, str(value), url) for name, value, url in facts if value]


def _episode_url(call: LoggedCall) -> str:
    key = {name: getattr(call.line, name) for name in ("benchmark", "model", "case", "repeat")}
    key["case"] = without_try(key["case"] or "")
    return f"/dashboard/experiments/{quote(storable(call.run), safe='')}/episode?{_query(key)}"


def _search(**query: object) -> str:
    return f"/dashboard/rulings?{_query(query)}"


def _query(values: Json) -> str:
    return urlencode({name: storable(value) for name, value in values.items()})
