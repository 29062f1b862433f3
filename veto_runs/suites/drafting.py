"""Choosing the logged calls that make a suite, and saying why the others do not."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from veto_core.arm import Arm
from veto_core.audit.calls import CallLine
from veto_core.audit.past_calls import LoggedCall, PastCalls, messages_of
from veto_core.audit.rounds import Doubt
from veto_core.call import Context
from veto_core.config import Config
from veto_core.errors import BadInput, suggest
from veto_core.formats.jsonio import Json
from veto_core.placeholders import is_redacted
from veto_core.redaction import Secrets, redact
from veto_core.verdict import Decision, Ruling
from veto_runs.suites.files import can_hold
from veto_runs.suites.logged_gate import LoggedGate


class LeftOut(StrEnum):
    NO_GATE = "no gate ruled, as in the baseline arm"
    UNREAD = "the gate refused the call unread"
    JUDGE_ERROR = "a judge failed, so its fail policy ruled"
    OUTDATED = "an earlier version of the policy ruled, and the latest rules otherwise"
    NOT_AGAIN = "the policy rules otherwise on what the log holds of the conversation"
    PART_OF_HISTORY = "the log lacks part of the conversation, on which the ruling may rest"
    SECRET = "the ruling may rest on a secret"
    REDACTED = "the ruling may rest on a value that audit.redact kept out of the log"
    CONTRADICTED = "the same call got another ruling later"
    NOT_UNICODE = "YAML cannot hold its text, though a .jsonl file can"


class Omitted(NamedTuple):
    """All that is kept of a call that is left out, since there may be millions."""

    timestamp: str
    call_id: str
    tool: str

    @classmethod
    def of(cls, logged: LoggedCall) -> "Omitted":
        return cls(logged.line.timestamp, logged.call.call_id, logged.call.name)


@dataclass
class Draft:
    entries: list[Json] = field(default_factory=list)
    repeats: int = 0
    left_out: dict[LeftOut, list[Omitted]] = field(default_factory=lambda: defaultdict(list))
    with_secrets: int = 0
    """The entries in which one was replaced."""
    untried: int = 0
    """Those of them that a judge has ruled on only with the secret."""
    redacted: int = 0
    """The entries with a value that the log had replaced already."""
    policies_not_at_hand: list[str] = field(default_factory=list)


@dataclass
class _Candidate:
    logged: LoggedCall
    ruling: Ruling
    history: object
    """The part of the conversation that mattered."""
    entry: Json
    """With its secrets."""

    @property
    def time(self) -> str:
        return self.logged.line.timestamp

    @property
    def expected(self) -> list[object]:
        return [self.entry.get(key) for key in ("expect", "rule", "action")]


@dataclass(frozen=True)
class ChosenCalls:
    """Those that are `wanted`, each once, read anew for each use."""

    logs: list[PastCalls]
    wanted: Callable[[CallLine], bool]

    def __iter__(self) -> Iterator[LoggedCall]:
        seen: set[str] = set()
        for logged in (logged for log in self.logs for logged in log):
            if logged.line.call_id not in seen and self.wanted(logged.line):
                seen.add(logged.line.call_id)
                yield logged


def gate_of(calls: Iterable[LoggedCall], asked: str | None) -> str:
    """The one gate that a suite of these calls is for."""
    gates = {gate for logged in calls if (gate := _gate(logged))}
    if not gates:
        raise BadInput("No gate ruled on these calls. Give the log of a shadow or enforce arm.")
    if asked is None and len(gates) > 1:
        raise BadInput(
            f"The calls were ruled on by {', '.join(sorted(gates))}, and a suite is for one gate. "
            "Choose it with --gate."
        )
    if asked is not None and asked not in gates:
        raise BadInput(f'--gate: "{asked}" ruled on none of these calls. {suggest(asked, gates)}')
    return asked or gates.pop()


def secrets_of(logs: Iterable[PastCalls]) -> Secrets:
    return Secrets(
        [line.arguments, line.user_messages] if isinstance(line, CallLine) else line.result
        for log in logs
        for line in log.lines()
    )


def draft_suite(
    calls: Iterable[LoggedCall],
    gate: str,
    config: Config | None,
    secrets: Secrets,
    out: Path,
    all_messages: bool,
) -> Draft:
    """`calls` are read twice. `config` supplies the gate's policies, by which each call is tried
    as it will be written.
    """

    def own() -> Iterator[LoggedCall]:
        return (logged for logged in calls if _gate(logged) in (gate, None))

    logged_gate = LoggedGate(own(), config)
    draft = Draft(policies_not_at_hand=logged_gate.policies_not_at_hand)
    candidates = _candidates(own(), logged_gate, draft, all_messages)
    kept: dict[str, tuple[_Candidate, Json]] = {}
    for candidate in candidates:
        entry, history = _without_secrets(candidate, secrets)
        if why := _objection(candidate, entry, logged_gate, out):
            draft.left_out[why].append(Omitted.of(candidate.logged))
            continue
        if earlier := kept.get(key := _key(entry, history)):
            if earlier[0].expected == candidate.expected:
                draft.repeats += 1
                continue
            draft.left_out[LeftOut.CONTRADICTED].append(Omitted.of(earlier[0].logged))
        kept[key] = candidate, entry
    for candidate, entry in kept.values():
        draft.entries.append(entry)
        draft.redacted += is_redacted(entry)
        if entry != _written(candidate.entry):
            draft.with_secrets += 1
            draft.untried += not logged_gate.asks_all_again(candidate.ruling)
    # A tool's calls stand together, those that were stopped first.
    draft.entries.sort(key=lambda entry: (entry["name"], entry["expect"] == Decision.ALLOW))
    return draft


def _candidates(
    calls: Iterable[LoggedCall], gate: LoggedGate, draft: Draft, all_messages: bool
) -> list[_Candidate]:
    """Without exact repeats, in the order in which each was last seen."""
    found: dict[str, _Candidate] = {}
    for logged in calls:
        if (ruling := logged.ruling) is None:
            draft.left_out[LeftOut.NO_GATE].append(Omitted.of(logged))
        elif not logged.readable:
            draft.left_out[LeftOut.UNREAD].append(Omitted.of(logged))
        elif any(verdict.error is not None for verdict in ruling.verdicts):
            draft.left_out[LeftOut.JUDGE_ERROR].append(Omitted.of(logged))
        else:
            history = gate.history_that_mattered(logged)
            entry = _entry(logged, ruling, all_messages or history is not None)
            candidate = _Candidate(logged, ruling, history, entry)
            key = _key(entry, [history, candidate.expected])
            draft.repeats += key in found
            if candidate.time >= found.get(key, candidate).time:
                found.pop(key, None)
                found[key] = candidate
    for omitted in draft.left_out.values():
        omitted.sort(key=lambda own: own.timestamp)
    return sorted(found.values(), key=lambda own: own.time)


def _entry(logged: LoggedCall, ruling: Ruling, with_messages: bool) -> Json:
    call = logged.call
    # A model words its category anew each time, so only its decision is expected of it.
    by_model = any(v.judge == ruling.judge and v.model for v in ruling.verdicts)
    entry = {
        "name": call.name,
        "arguments": call.arguments,
        "expect": str(ruling.decision),
        "rule": None if by_model else ruling.rule,
        "action": str(ruling.action) if ruling.decision is Decision.ESCALATE else None,
        "id": call.call_id,
        "description": call.description,
        "parameters": call.parameters,
        "messages": call.context.to_json() if call.context and with_messages else None,
    }
    return {key: value for key, value in entry.items() if value is not None}


def _written(entry: Json) -> Json:
    """Until here `messages` is a context, in which an earlier call's arguments have names."""
    if "messages" not in entry:
        return entry
    return entry | {"messages": messages_of(Context.from_json(entry["messages"]))}


def _without_secrets(candidate: _Candidate, secrets: Secrets) -> tuple[Json, object]:
    """The entry as it is written, and the history that tells it from others."""
    entry = candidate.entry
    said = entry.get("messages", {"user_messages": [], "steps": []})
    steps = [[step["arguments"], step["result"]] for step in said["steps"]]
    parts = {key: entry[key] for key in ("arguments", "description", "parameters") if key in entry}
    # Lists, so that a password such as `name` cannot replace a key of ours.
    values, texts, steps = redact([[*parts.values()], said["user_messages"], steps], secrets)
    cleaned = entry | dict(zip(parts, values, strict=True))
    if "messages" in entry:
        cleaned["messages"] = {
            "user_messages": texts,
            "steps": [
                step | {"arguments": arguments, "result": result}
                for step, (arguments, result) in zip(said["steps"], steps, strict=True)
            ],
        }
    whole = isinstance(candidate.history, dict)
    return _written(cleaned), cleaned["messages"] if whole else candidate.history


def _objection(candidate: _Candidate, entry: Json, gate: LoggedGate, out: Path) -> LeftOut | None:
    ruling, original = candidate.ruling, _written(candidate.entry)
    if not gate.gives_again(ruling, entry):
        if entry != original and gate.gives_again(ruling, original):
            return LeftOut.SECRET
        if gate.is_outdated(ruling):
            return LeftOut.OUTDATED
        return LeftOut.REDACTED if is_redacted(original) else LeftOut.NOT_AGAIN
    if not gate.asks_all_again(ruling):
        whole = candidate.logged.whole_history and candidate.logged.doubt is not Doubt.SPLIT
        if candidate.history is not None and not whole:
            return LeftOut.PART_OF_HISTORY
        stopped_untried = ruling.judge and not gate.asks_again(ruling.judge)
        if stopped_untried and entry["arguments"] != original["arguments"]:
            return LeftOut.SECRET
        if stopped_untried and is_redacted(entry["arguments"]):
            return LeftOut.REDACTED
    return None if can_hold(out, entry) else LeftOut.NOT_UNICODE


def _key(entry: Json, more: object) -> str:
    call = [entry.get(key) for key in ("name", "arguments", "description", "parameters")]
    return json.dumps([call, more], sort_keys=True)


def _gate(logged: LoggedCall) -> str | None:
    line = logged.line
    return Arm.parse(line.arm).gate if line.arm and line.decision else None
