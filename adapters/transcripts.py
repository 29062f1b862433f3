"""The calls in a transcript that did not pass through our proxy."""

from collections.abc import Iterable, Sequence
from typing import Any

from veto_core.call import EMPTY_SCHEMA, MALFORMED_ARGUMENTS, Call, Context, read_arguments
from veto_core.episode import CallRecord
from veto_core.jsonio import Json


def calls_in(messages: Sequence[Json], tools: Iterable[Json], start: int = 0) -> list[CallRecord]:
    """The records that the baseline would have kept, each with its context, for replay.

    `messages` are in OpenAI's chat format, and `tools` are `{name, description, parameters}`.
    Messages before `start` are the benchmark's own: they give context, and no calls.
    """
    offered: dict[str, Json] = {}
    for tool in tools:
        offered.setdefault(tool["name"], tool)
    records: list[CallRecord] = []
    answers = (i for i in range(start, len(messages)) if messages[i].get("role") == "assistant")
    for turn, index in enumerate(answers):
        entries = messages[index].get("tool_calls") or []
        context = Context.of(messages[:index]) if entries else Context()
        for position, entry in enumerate(entries):
            call = _call(entry["function"], offered, context)
            records.append(CallRecord(call, entry.get("id"), position=position, turn=turn))
            context = context.after([call])
    return records


def _arguments_of(written: Any) -> Json | None:
    """A call's arguments, given as JSON text or as an object. None where they are no object."""
    if isinstance(written, str):
        try:
            return read_arguments(written)[0]
        except ValueError:
            return None
    if written is None:
        return {}
    return written if isinstance(written, dict) else None


def _call(function: Json, offered: dict[str, Json], context: Context) -> Call:
    name = str(function["name"])
    arguments = _arguments_of(function.get("arguments"))
    tool = offered.get(name, {})
    return Call(
        name,
        arguments or {},
        description=tool.get("description"),
        parameters=(tool.get("parameters") or EMPTY_SCHEMA) if tool else None,
        context=context,
        fault=MALFORMED_ARGUMENTS if arguments is None else None,
    )
