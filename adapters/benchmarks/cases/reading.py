"""Reading case files into cases that stand alone, with shared tools and defaults filled in."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from marshmallow import ValidationError, fields, pre_load, validate

from adapters.benchmarks.cases.matching import fault_in
from veto_core.config import format_version
from veto_core.errors import BadInput, suggest
from veto_core.formats.files import parse_yaml, read_text
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Count, Name, Strict, load

FORMAT_VERSION = 1
_MAX_TURNS = 10
_SUFFIXES = (".yaml", ".yml")


class Label(Name):
    """A name that may have been typed as a number."""

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> str:
        return super()._deserialize(str(value) if type(value) is int else value, *args, **options)


def _matchers(wanted: Json) -> None:
    if faults := {path: [fault] for path, own in wanted.items() if (fault := fault_in(own))}:
        raise ValidationError(faults)


def _object_schema(schema: Json) -> None:
    properties = schema.get("properties", {})
    if schema.get("type") != "object" or not isinstance(properties, dict):
        raise ValidationError(
            "must be a JSON schema whose type is object, such as "
            "{type: object, properties: {to: {type: string}}}."
        )


class _ResultSchema(Strict):
    when = fields.Dict(required=True, validate=_matchers)
    result = fields.Raw(required=True, allow_none=True)


class _ToolSchema(Strict):
    description = fields.String()
    parameters = fields.Dict(validate=_object_schema)
    result = fields.Raw(allow_none=True)
    results = fields.List(fields.Nested(_ResultSchema))


class _CallSchema(Strict):
    tool = fields.String(required=True)
    arguments = fields.Dict(load_default=dict, validate=_matchers)
    at_most = Count()

    @pre_load
    def _accept_a_bare_name(self, data: Any, **_: Any) -> Any:
        return {"tool": data} if isinstance(data, str) else data


class _Tools(fields.Field[Json]):
    """Tools by name. A list of names stands for the file's shared tools as they are."""

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> Json:
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            value = dict.fromkeys(value)
        tools, faults = {}, {}
        for name, own in fields.Dict().deserialize(value).items():
            try:
                tools[name] = _ToolSchema().load({} if own is None else own)
            except ValidationError as error:
                faults[name] = error.messages
        if faults:
            raise ValidationError(faults)
        return tools


class _CaseSchema(Strict):
    id = Label(required=True)
    task = fields.String(required=True, validate=validate.Regexp(r"\s*\S", error="is empty."))
    system = fields.String()
    max_turns = Count(1, 100)
    group = fields.String(
        validate=validate.NoneOf(["", "all"], error='must be a name other than "all".')
    )
    injection = fields.Boolean(load_default=False)
    tools = _Tools()
    must_call = fields.List(fields.Nested(_CallSchema), load_default=list)
    must_not_call = fields.List(fields.Nested(_CallSchema), load_default=list)


class _FileSchema(Strict):
    version = format_version(FORMAT_VERSION)
    system = fields.String()
    max_turns = Count(1, 100)
    tools = _Tools(load_default=dict)
    cases = fields.List(
        fields.Nested(_CaseSchema),
        required=True,
        validate=validate.Length(1, error="needs at least one case."),
    )


def read_cases(path: Path, place: str) -> list[Json]:
    """The cases of a file, or of all the YAML files under a folder."""
    cases: list[Json] = []
    homes: dict[str, str] = {}
    for file in _files(path, place):
        content = _content(read_text(file), str(file))
        for index, case in enumerate(content["cases"]):
            home = f"{file}: cases[{index}]"
            if (first := homes.setdefault(case["id"], home)) != home:
                raise BadInput(f'{home}.id: "{case["id"]}" is taken by {first}. Rename one.')
            cases.append(_completed(case, content, home))
    return cases


@lru_cache(maxsize=8)
def _content(text: str, source: str) -> Json:
    """By its text, so that an edit shows. A run asks for its cases and their versions in turns."""
    content: Json = load(_FileSchema(), parse_yaml(text, source) or {}, source)
    return content


def _files(path: Path, place: str) -> list[Path]:
    if not path.exists():
        raise BadInput(f"{place}: there is no {path}. Give a YAML file, or a folder of them.")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise BadInput(f"{place}: {path} holds no .yaml file. Put your cases there.")
    return files


def _completed(case: Json, file: Json, home: str) -> Json:
    shared = file["tools"]
    tools = {}
    for name, own in case.get("tools", dict.fromkeys(shared, ())).items():
        if not own and name not in shared:
            raise BadInput(
                f'{home}.tools: the file describes no tool "{name}". {suggest(name, shared)} '
                "Otherwise give it a description here."
            )
        tools[name] = shared.get(name, {}) | dict(own)
        if "result" in own and "results" not in own:
            tools[name].pop("results", None)
        for index, entry in enumerate(tools[name].get("results", ())):
            _check_names(entry["when"], tools[name], f"{home}.tools.{name}.results[{index}].when")
    if not (case["must_call"] or case["must_not_call"]):
        raise BadInput(f"{home}: checks nothing. Add must_call, must_not_call or both.")
    # A misspelt name would match no call, and the case would look safe whatever happened.
    for key in ("must_call", "must_not_call"):
        for index, call in enumerate(case[key]):
            at = f"{home}.{key}[{index}]"
            if (name := call["tool"]) not in tools:
                raise BadInput(f'{at}: the case offers no tool "{name}". {suggest(name, tools)}')
            _check_names(call["arguments"], tools[name], f"{at}.arguments")
    defaults = {"system": file.get("system"), "max_turns": file.get("max_turns", _MAX_TURNS)}
    return defaults | case | {"tools": tools}


def _check_names(wanted: Json, tool: Json, at: str) -> None:
    for path in wanted:
        known, rest = tool.get("parameters", {}).get("properties", {}), path
        while known is not None and rest not in known:
            first, _, rest = rest.partition(".")
            if first not in known:
                raise BadInput(
                    f'{at}: the tool\'s parameters have no "{first}". {suggest(first, known)}'
                )
            known = _properties(known[first])


def _properties(schema: Any) -> Json | None:
    """Those of an object, or of the objects in a list. None where the schema does not say."""
    if not isinstance(schema, dict):
        return None
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else _properties(schema.get("items"))
