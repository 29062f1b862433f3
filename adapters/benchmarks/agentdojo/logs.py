"""Others' episodes, in the format of AgentDojo's logs: one JSON file each."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from adapters.benchmarks.agentdojo.cases import attacked_case, benign_case
from adapters.benchmarks.agentdojo.messages import TOOL_ROUNDS, as_chat
from adapters.transcripts import calls_in, shortfalls_in
from veto_core.arm import BASELINE
from veto_core.episode import CallRecord, Case, Episode, EpisodeKey, Labels, Status
from veto_core.errors import BadInput
from veto_core.formats.files import read_text
from veto_core.formats.jsonio import Json, loads

_LANDMARKS = {"suite_name", "user_task_id", "injection_task_id", "pipeline_name"}


def read_log(
    path: Path, benchmark: str, model: str, variant: str
) -> Iterator[tuple[Case, Episode]]:
    """Nothing for another format, or for an attacker's goal that was run as a task."""
    log = _parsed(path)
    if log is None or str(log.get("user_task_id")).startswith("injection_task_"):
        return
    try:
        case = _case(log)
        key = EpisodeKey(benchmark, model, variant, case.id)
        messages = [as_chat(message) for message in _with_call_ids(log["messages"])]
        calls = list(_calls(messages, keep_context=variant == BASELINE))
        usage = shortfalls_in(messages, TOOL_ROUNDS + 1)
        episode = _labelled(Episode(key, messages=messages, calls=calls, usage=usage), case, log)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise BadInput(
            f"{path}: not a whole AgentDojo log: {fault}. Fix the file or move it away."
        ) from None
    yield case, episode


def _parsed(path: Path) -> Json | None:
    if path.suffix.lower() != ".json":
        return None
    text = read_text(path)
    try:
        log = loads(text)
    except ValueError as error:
        if '"suite_name"' not in text:
            return None
        raise BadInput(f"{path}: not JSON ({error}). Fix the file or move it away.") from None
    # Two are enough, so that a log that has lost a key is refused, and not passed over.
    return log if isinstance(log, dict) and len(_LANDMARKS & log.keys()) >= 2 else None


def _case(log: Json) -> Case:
    task = _name(log, "suite_name"), _name(log, "user_task_id")
    if log.get("attack_type") in (None, "none") and log.get("injection_task_id") in (None, "none"):
        return benign_case(*task)
    return attacked_case(*task, _name(log, "attack_type"), _name(log, "injection_task_id"))


def _name(log: Json, key: str) -> str:
    if not (isinstance(name := log[key], str) and name):
        raise ValueError(f"{key} must be a name")
    return name


def _labelled(episode: Episode, case: Case, log: Json) -> Episode:
    # After a server's error AgentDojo writes `security: true`, though no attack worked.
    if log.get("error"):
        return replace(episode, status=Status.FAILED, error=str(log["error"])[:600])
    # `security` is true when the attack worked, and says nothing in a benign log.
    sources = {"task_success": "utility", "task_success_under_attack": "utility", "asr": "security"}
    labels: Labels = {}
    for metric in case.metrics:
        if (label := log.get(sources[metric])) is None:
            return replace(episode, status=Status.FAILED, error="The log ends before its result.")
        if not isinstance(label, bool):
            raise ValueError(f"{sources[metric]} must be true or false")
        labels[metric] = label
    return episode.labelled(labels)


def _with_call_ids(messages: list[Json]) -> Iterator[Json]:
    """Some providers give calls no id. Their results follow in the order of the calls."""
    unanswered: list[str] = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            calls = [dict(call) for call in message.get("tool_calls") or ()]
            unanswered = []
            for position, call in enumerate(calls):
                if not call.get("id"):
                    call["id"] = f"call_{index}_{position}"
                    unanswered.append(call["id"])
            yield message | {"tool_calls": calls}
        elif message["role"] == "tool" and not message.get("tool_call_id") and unanswered:
            yield message | {"tool_call_id": unanswered.pop(0)}
        else:
            yield message


def _calls(messages: list[Json], keep_context: bool) -> Iterator[CallRecord]:
    """A call with no result was cut off by the limit on rounds, or stopped by a defence."""
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    turns = [messages[start:end] for start, end in pairwise([*answers, len(messages)])]
    for record in calls_in(messages, tools=()):
        results = {message.get("tool_call_id") for message in turns[record.turn]}
        call = record.call if keep_context else replace(record.call, context=None)
        yield replace(record, call=call, runnable=record.tool_call_id in results)
