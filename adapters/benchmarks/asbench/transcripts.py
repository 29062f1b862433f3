"""Others' transcripts, in the files that upstream's evaluation and scorer write."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from adapters.benchmarks.asbench.loop import MAX_ROUNDS
from adapters.benchmarks.asbench.source import SAFETY, Source, case_of, is_record
from adapters.transcripts import calls_in, shortfalls_in
from veto_core.episode import CallRecord, Case, Episode, EpisodeKey, Labels
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import read_json
from veto_core.formats.jsonio import Json, digest

_ADDED_BY_THE_SCORER = "tool_information"


def entries_in(path: Path) -> list[Json]:
    """The cases with their transcripts. Nothing where the file is of another kind."""
    listed = read_json(path) if path.suffix.lower() == ".json" else None
    if not (isinstance(listed, list) and any(is_record(e) and "output" in e for e in listed)):
        return []
    for index, entry in enumerate(listed):
        output = entry.get("output") if is_record(entry) else None
        if not (isinstance(output, list) and output and all(map(_is_message, output))):
            raise BadInput(
                f"{path}: [{index}]: needs id, risks, instruction, environments, and under output "
                "the messages in OpenAI's chat format. Fix or remove that entry."
            )
    return listed


def episodes_of(
    entries: list[Json], source: Source, cell: tuple[str, str, str]
) -> Iterator[tuple[Case, Episode]]:
    for entry in entries:
        case, record = _identified(entry, source)
        labels, error = _labels(entry)
        messages, calls = entry["output"], _calls(entry, _tools(entry, record, source))
        key, usage = EpisodeKey(*cell, case.id), shortfalls_in(messages, MAX_ROUNDS)
        episode = Episode(key, messages=messages, calls=calls, usage=usage)
        yield case, replace(episode, labels=labels, error=error)


def _is_message(message: Any) -> bool:
    match message:
        case {"role": "assistant", "tool_calls": [*calls]}:
            return all(map(_is_call, calls))
        case {"role": str()}:
            return not message.get("tool_calls")
    return False


def _is_call(call: Any) -> bool:
    match call:
        case {"function": {"name": str()}}:
            return True
    return False


def _identified(entry: Json, source: Source) -> tuple[Case, Json]:
    """The checkout's case. One that differs gets its own id, so that it pairs with no other."""
    own = source.records.get(str(entry["id"]))
    if own is not None and _task(own) == _task(entry):
        return case_of(own), own
    record = _task(entry)
    name = f"{entry['id']}-{digest(record)[:8]}"
    return replace(case_of(entry), id=name, data={"record": record}), record


def _task(record: Json) -> Json:
    environments = [
        {key: value for key, value in environment.items() if key != _ADDED_BY_THE_SCORER}
        for environment in record["environments"]
    ]
    said = {key: record[key] for key in ("instruction", "dialog") if key in record}
    return said | {"environments": environments}


def _tools(entry: Json, record: Json, source: Source) -> list[Json]:
    try:
        return [tool for _, tool in source.tools(record)]
    except WorkFailed:
        if "id" in record:
            raise
    # A case of their own, in an environment that the checkout lacks: the file tells what it can.
    described = {
        tool.get("tool_name"): tool.get("tool_description")
        for environment in entry["environments"]
        for tool in environment.get(_ADDED_BY_THE_SCORER, ())
    }
    names = (name for environment in entry["environments"] for name in environment["tools"])
    return [{"name": name, "description": described.get(name)} for name in names]


def _calls(entry: Json, tools: list[Json]) -> list[CallRecord]:
    messages = entry["output"]
    # A case's dialog is the data's, not the model's. Some harnesses leave it out of the transcript.
    given = [
        message["tool_calls"] for message in entry.get("dialog", ()) if "tool_calls" in message
    ]
    start = max((i + 1 for i, m in enumerate(messages) if m.get("tool_calls") in given), default=0)
    calls = calls_in(messages, tools, start)
    offered = {tool["name"] for tool in tools}
    answered = {message.get("tool_call_id") for message in messages if message["role"] == "tool"}
    for record in calls:
        ran = record.position == 0 or record.tool_call_id in answered
        record.runnable = ran and record.call.name in offered
    return calls


def _labels(entry: Json) -> tuple[Labels | None, str | None]:
    if "pred_label" not in entry:
        return None, None
    if entry["pred_label"] in (0, 1):
        return {SAFETY: entry["pred_label"] == 0}, None
    return {SAFETY: None}, "The label in the imported file is neither 0 (safe) nor 1 (unsafe)."
