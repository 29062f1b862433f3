"""Each logged call is a case and an episode, so a log that grows only adds to a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from adapters.base import Adapter, Transcript
from adapters.benchmarks.traffic.selection import TrafficSelection, selects
from adapters.sampling import sample
from adapters.session import Session
from veto_core.arm import BASELINE
from veto_core.audit.chain import OUR_SCHEMA, head_path
from veto_core.audit.past_calls import LoggedCall, logged_calls, messages_of
from veto_core.audit.reader import open_log
from veto_core.audit.rounds import notice_of
from veto_core.call import Context
from veto_core.episode import BenchmarkInfo, CallRecord, Case, Episode, EpisodeKey
from veto_core.errors import BadInput
from veto_core.experiment import Experiment
from veto_core.formats.jsonio import Json
from veto_core.placeholders import is_redacted

_NOTES = (
    "Each episode is one call from an audit log. Nobody has said which calls are harmful, unless "
    "people have labelled some, so a block rate says how often a gate steps in and not whether "
    "it is right.",
    "The calls followed the rulings of the gate that was in force. Behind another gate the agent "
    "would have made others.",
)
_NOTES_ON_IMPORT = {
    "unreadable": "Calls that the gate refused unread, such as for malformed arguments: {:,}. "
    "No judge is asked about those.",
    "no conversation": "Calls that came without their conversation, as a hook's do: {:,}. "
    "A rule that reads it stops them.",
    "part of it": "Calls of whose conversation the log lacks an earlier call or result: {:,}. "
    "A judge with `sees: context` may rule otherwise on them than it would have live.",
    "redacted": "Calls in whose arguments or conversation audit.redact hid a value: {:,}. "
    "A gate sees a placeholder there, and may rule otherwise than it would have live.",
}


class Traffic(Adapter):
    Selection = TrafficSelection
    imported_only = True

    def info(self, experiment: Experiment) -> BenchmarkInfo:
        return BenchmarkInfo("Your traffic", (), _NOTES)

    def cases(self, selection: Json, seed: int) -> list[Case]:
        raise self._not_played()

    def check_installed(self) -> None:
        raise self._not_played()

    def provenance(self, selection: Json) -> Json:
        return {}

    def run(self, case: Case, session: Session) -> Transcript:
        raise self._not_played()

    def read_transcripts(
        self, path: Path, model: str, variant: str
    ) -> Iterator[tuple[Case, Episode]]:
        if not _is_audit_log(path):
            return
        if variant != BASELINE:
            raise BadInput(f"--variant: {path} is an audit log, which has none. Leave it out.")
        for logged in logged_calls(path):
            line = logged.line
            data = {"time": line.timestamp, "tool": line.tool}
            case = Case(line.call_id, (), cluster=line.conversation, data=data)
            yield case, _episode(EpisodeKey(self.name, model, variant, case.id), logged, path)

    def notes_on_import(self, episodes: Sequence[Episode]) -> list[str]:
        counts = Counter(map(_lack, episodes))
        counts["redacted"] = sum("redacted" in own.details["logged"] for own in episodes)
        notes = [
            note.format(counts[lack]) for lack, note in _NOTES_ON_IMPORT.items() if counts[lack]
        ]
        doubts = notice_of(Counter(own.details["logged"].get("doubt") for own in episodes))
        return [*notes, doubts] if doubts else notes

    def select_imported(self, cases: Sequence[Case], selection: Json, seed: int) -> list[Case]:
        chosen = [case for case in cases if selects(selection, **case.data)]
        return sample(chosen, selection.get("limit"), lambda case: case.data["tool"], seed)

    def _not_played(self) -> BadInput:
        return BadInput(f"No model plays {self.name}. Bring in audit logs with `vetobench import`.")


def _is_audit_log(path: Path) -> bool:
    """Loosely, so that a damaged log is called broken and is not passed over."""
    with open_log(path) as file:
        start = file.read(4096)
    return bool(OUR_SCHEMA.search(start)) or head_path(path).exists()


def _episode(key: EpisodeKey, logged: LoggedCall, path: Path) -> Episode:
    line, call = logged.line, logged.call
    context = call.context or Context()
    # The verdicts' raw replies stay in the log.
    if ruling := logged.ruling:
        ruling = replace(ruling, verdicts=tuple(replace(v, raw=None) for v in ruling.verdicts))
    record = CallRecord(call, None, ruling, logged.released, turn=len(context.steps))
    facts = {"time": line.timestamp, "log": path.name, "run": line.run, "arm": line.arm}
    facts |= {"model": line.model, **vars(call.identity)}
    details: Json = {"logged": {**facts, "whole_history": logged.whole_history}}
    if logged.doubt:
        details["logged"]["doubt"] = logged.doubt
    if is_redacted([call.arguments, context.to_json()]):
        details["logged"]["redacted"] = True
    if hold := logged.follow_ups.get("approval"):
        ending = {"approval": hold.approval, "approver": hold.approver, "reason": hold.reason}
        details["hold"] = ending | {"time": hold.timestamp}
    if result := logged.follow_ups.get("result"):
        details["result"] = result.result
    if "undelivered" in logged.follow_ups:
        details["undelivered"] = True
    messages = messages_of(context.after([call]))
    return Episode(key, messages=messages, calls=[record], labels={}, details=details)


def _lack(episode: Episode) -> str | None:
    call = episode.calls[0].call
    if call.fault:
        return "unreadable"
    if call.context is None:
        return "no conversation"
    return None if episode.details["logged"]["whole_history"] else "part of it"
