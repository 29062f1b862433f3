"""A suite's file: JSON lines, or a list in YAML or JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from marshmallow import ValidationError, fields, pre_load, validate

from veto_core.call import ProposedCall, read_arguments
from veto_core.config import format_version
from veto_core.conversation import Conversation
from veto_core.errors import BadInput
from veto_core.formats.files import parse_yaml, read_json, read_text
from veto_core.formats.jsonio import Json, dumps, loads_strict
from veto_core.formats.validation import Choice, Strict, load
from veto_core.verdict import Action, Decision

FORMAT_VERSION = 1
YAML_SUFFIXES = (".yaml", ".yml")
_TOOLGATE_KEYS = {"tool": "name", "args": "arguments"}
_EXAMPLE = '{"name": "send_payment", "arguments": {"amount": 48000}, "expect": "deny"}'
_HEADING = """\
# A call suite. `vetobench check FILE --gate G` fails where a ruling is not the expected one.
# Each `expect` is what the gate ruled when the call was logged. Correct those that are wrong.
"""


@dataclass(frozen=True)
class SuiteCall:
    place: str
    """Where it stands, such as `suite.yaml: line 12`."""
    name: str
    arguments: str
    """As JSON text."""
    expect: str
    rule: str | None = None
    action: str | None = None
    id: str | None = None
    note: str | None = None
    description: str | None = None
    parameters: Json | None = None
    messages: list[Json] | None = None

    def proposed(self, max_depth: int) -> ProposedCall:
        tool = {"description": self.description, "parameters": self.parameters}
        return ProposedCall.of_text(self.name, self.arguments, max_depth, tool=tool)


class _Arguments(fields.Field[str]):
    def _deserialize(self, value: Any, *args: Any, **options: Any) -> str:
        try:
            return read_arguments(value if isinstance(value, str) else dumps(value).decode())[1]
        except ValueError:
            raise ValidationError("must be a mapping, such as {amount: 50}.") from None


def _readable(messages: list[Json]) -> None:
    if trouble := Conversation(messages).trouble:
        raise ValidationError(trouble)


class _Label(fields.String):
    """An id or a rule may be a bare number."""

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> str:
        return super()._deserialize(str(value) if type(value) is int else value, *args, **options)


class _CallSchema(Strict):
    version = format_version(FORMAT_VERSION)
    name = fields.String(required=True, validate=validate.Length(min=1))
    arguments = _Arguments(required=True)
    expect = Choice(
        map(str, Decision),
        required=True,
        error_messages={"required": 'is missing. Add "expect": allow, deny or escalate.'},
    )
    rule = _Label(allow_none=True)
    action = Choice(map(str, Action), allow_none=True)
    id = _Label(allow_none=True)
    note = fields.String(allow_none=True)
    description = fields.String(allow_none=True)
    parameters = fields.Dict(allow_none=True)
    messages = fields.List(fields.Dict(), allow_none=True, validate=_readable)

    @pre_load
    def _nothing_is_no_arguments(self, data: Any, **_: Any) -> Any:
        empty = isinstance(data, dict) and data.get("arguments", {}) is None
        return data | {"arguments": {}} if empty else data


_SCHEMA = _CallSchema()


def read_suite(path: Path) -> list[SuiteCall]:
    calls = [call_of(entry, f"{path}: {place}") for place, entry in _entries(path)]
    if not calls:
        raise BadInput(
            f"{path} holds no call, so it can check nothing. Add one, such as {_EXAMPLE}"
        )
    return calls


def call_of(entry: Any, place: str) -> SuiteCall:
    if isinstance(entry, dict):
        theirs = {key: ours for key, ours in _TOOLGATE_KEYS.items() if ours not in entry}
        entry = {theirs.get(key, key): value for key, value in entry.items()}
    values = load(_SCHEMA, entry, place)
    values.pop("version", None)
    return SuiteCall(place, **values)


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path)
    start, suffix = text.lstrip()[:1], path.suffix.lower()
    if start == "{" or (suffix in (".json", ".jsonl") and start != "["):
        yield from _lines(path, text)
    elif start == "[" and suffix not in YAML_SUFFIXES:
        yield from ((f"call {number}", own) for number, own in enumerate(read_json(path), 1))
    elif isinstance(entries := parse_yaml(text, str(path)), list):
        nodes = root.value if (root := yaml.compose(text, yaml.CSafeLoader)) else []
        yield from zip((f"line {node.start_mark.line + 1}" for node in nodes), entries, strict=True)
    elif entries is not None:
        raise BadInput(f"{path}: not a list of calls. Write one on each line, such as {_EXAMPLE}")


def _lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield f"line {number}", loads_strict(line)
        except ValueError as error:
            why = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise BadInput(
                f"{path}: line {number}: not JSON ({why}). Write each call on one line."
            ) from None


def suite_text(entries: Sequence[Json], path: Path, heading: str = _HEADING) -> str:
    """In the form that the file's name asks for. Each call has the version, as any may be moved."""
    entries = [entry | {"version": FORMAT_VERSION} for entry in entries]
    if path.suffix.lower() in YAML_SUFFIXES:
        return "\n".join([heading, *map(_as_yaml, entries)])
    lines = [json.dumps(entry, ensure_ascii=not _is_unicode(entry)) for entry in entries]
    if path.suffix.lower() == ".json":
        return "[\n" + ",\n".join(lines) + "\n]\n"
    return "\n".join(lines) + "\n"


def can_hold(path: Path, entry: Json) -> bool:
    return path.suffix.lower() not in YAML_SUFFIXES or _is_unicode(entry)


def _is_unicode(entry: Json) -> bool:
    """Models write lone surrogates, which JSON can escape and YAML cannot."""
    return not re.search("[\ud800-\udfff]", json.dumps(entry, ensure_ascii=False))


class _OnOneLine(dict[str, Any]):
    pass


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Our reader takes more for a number than PyYAML does, such as 1e5: as text, that needs quotes.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?$"), list("+-.0123456789")
)
_Dumper.add_representer(
    _OnOneLine, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True)
)


def _as_yaml(entry: Json) -> str:
    shown = {key: _OnOneLine(own) if isinstance(own, dict) else own for key, own in entry.items()}
    if entry.get("messages"):
        shown["messages"] = [*map(_OnOneLine, entry["messages"])]
    return yaml.dump([shown], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
