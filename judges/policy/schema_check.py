"""Arguments against a JSON schema, which may come from anyone: no fetching, no slow patterns."""

import json
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from marshmallow import fields
from referencing import Registry
from referencing.exceptions import Unresolvable

from judges.policy.check import Check, RuleKeys, Surroundings
from judges.policy.paths import CannotVerify
from judges.policy.values import linear_pattern
from veto_core.call import Call
from veto_core.fired_arguments import Place
from veto_core.formats.jsonio import Json, dumps, loads

MAX_REFERENCES = 20_000
"""Followed for one call. References that fan out could otherwise take for ever."""
_references_left: ContextVar[Iterator[int]] = ContextVar("references_left")
_CODE_POINT = re.compile(r"\\u([0-9a-fA-F]{4})")
Errors = Iterator[ValidationError]


class SchemaCheck(Check):
    class Keys(RuleKeys):
        schema = fields.Dict()
        closed = fields.Boolean(load_default=False)

    def __init__(self, rule: Json, policy: Surroundings) -> None:
        self._pinned: Json | None = rule.get("schema")
        self._closed: bool = rule["closed"]
        if self._pinned is not None and isinstance(why := _compiled(dumps(self._pinned)), str):
            raise ValueError(f"schema: {why}. Fix it.")

    @property
    def needs_tools_schema(self) -> bool:
        return self._pinned is None

    def breach(self, call: Call) -> str | None:
        schema = call.parameters if self._pinned is None else self._pinned
        if not isinstance(schema, dict):
            # A tool that is declared without parameters takes none.
            if call.arguments:
                raise CannotVerify("the tool came without a schema")
            return None
        if error := _first_error(schema, call.arguments):
            place = "/".join(map(str, error.absolute_schema_path))
            return f"the arguments break the schema at {place}"
        if self._closed and not call.arguments.keys() <= schema.get("properties", {}).keys():
            return "an argument is not in the schema"
        return None

    def fired_on(self, call: Call) -> list[Place]:
        schema = call.parameters if self._pinned is None else self._pinned
        if not isinstance(schema, dict):
            return []
        if (error := _first_error(schema, call.arguments)) is None:
            return _unlisted((), call.arguments, schema)
        place = tuple(error.absolute_path)
        if error.validator == "additionalProperties":
            return _unlisted(place, error.instance, error.schema)
        return [place] if place else []


def _unlisted(place: Place, value: Any, schema: Any) -> list[Place]:
    listed, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    unlisted = [key for key in value if key not in listed]
    unmatched = [key for key in unlisted if not any(_found(p, key) for p in patterns)]
    return [(*place, key) for key in unmatched or unlisted]


def _first_error(schema: Json, arguments: Json) -> ValidationError | None:
    _references_left.set(iter(range(MAX_REFERENCES)))
    try:
        if isinstance(validator := _compiled(dumps(schema)), str):
            raise CannotVerify(f"the tool's schema {validator}")
        return next(validator.iter_errors(arguments), None)
    except CannotVerify:
        raise
    except Unresolvable:
        raise CannotVerify("the schema refers to something outside itself") from None
    except Exception as error:
        # A loop of references, a number past a float: none may become a judge's error, which
        # `fail_policy: open` would let through.
        raise CannotVerify(f"the schema cannot be applied ({type(error).__name__})") from None


@lru_cache(maxsize=2048)
def _compiled(text: bytes) -> Any:
    """A validator, or why there is none."""
    schema = loads(text)
    if b'"patternProperties"' in text and b'"unevaluatedProperties"' in text:
        return "has both patternProperties and unevaluatedProperties, which is not supported"
    named = isinstance(schema.get("$schema"), str)
    draft: Any = validators.validator_for(schema if named else {}, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"is not JSON Schema at {error.json_path}"
    # An empty registry retrieves nothing. Left in, `$schema` would swap our keywords out again.
    return _hardened(draft)(json.loads(text, object_hook=_without_dialect), registry=Registry())


def _without_dialect(node: Json) -> Json:
    return {k: v for k, v in node.items() if k != "$schema" or not isinstance(v, str)}


@lru_cache
def _hardened(draft: Any) -> Any:
    own = draft.VALIDATORS

    def counted(keyword: str) -> Any:
        def follow(*arguments: Any) -> Any:
            if next(_references_left.get(), None) is None:
                raise CannotVerify("the schema's references fan out too far")
            return own[keyword](*arguments)

        return follow

    def additional(validator: Any, rest: Any, value: Any, schema: Json) -> Any:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", {})
            value = {k: v for k, v in value.items() if not any(_found(p, k) for p in patterns)}
        named = {"properties": schema.get("properties", {})}
        return own["additionalProperties"](validator, rest, value, named)

    references = {name: counted(name) for name in own if name.lower().endswith("ref")}
    linear = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": additional,
        "uniqueItems": _unique_items,
    }
    extend: Any = validators.extend
    return extend(draft, references | linear)


def _found(pattern: str, text: str) -> bool:
    try:
        return bool(linear_pattern(_CODE_POINT.sub(r"\\x{\1}", pattern)).search(text.encode()))
    except ValueError:
        raise CannotVerify("a pattern of the schema is not RE2, or the text not Unicode") from None


def _pattern(_: Any, pattern: str, value: Any, __: Json) -> Errors:
    if isinstance(value, str) and not _found(pattern, value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, patterns: Json, value: Any, _: Json) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in patterns.items():
            if _found(pattern, key):
                yield from validator.descend(value[key], schema, path=key, schema_path=pattern)


def _unique_items(_: Any, wanted: bool, value: Any, __: Json) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("holds an item twice")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return isinstance(value, bool), value
