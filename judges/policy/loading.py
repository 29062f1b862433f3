"""Reading a policy file. Every rule is compiled, or the file refused, before any call is ruled."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from marshmallow import fields

from judges.policy import value_checks
from judges.policy.check import NOT_EMPTY, Check, RuleKeys, Surroundings, words
from judges.policy.policy import SCOPE_RULE, Policy, Rule, tidy
from judges.policy.provenance import Provenance
from judges.policy.schema_check import SchemaCheck
from judges.policy.secret import Secret
from judges.policy.sequence import Sequence
from veto_core.config import format_version
from veto_core.errors import BadInput, suggest
from veto_core.formats.files import read_bytes, read_json
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Strict, load
from veto_core.verdict import Decision

FORMAT_VERSION = 1
KINDS: dict[str, type[Check]] = {
    "ceiling": value_checks.Ceiling,
    "floor": value_checks.Floor,
    "allowlist": value_checks.Allowlist,
    "denylist": value_checks.Denylist,
    "prefix": value_checks.Prefix,
    "suffix": value_checks.Suffix,
    "pattern": value_checks.Pattern,
    "domain": value_checks.Domain,
    "lookup": value_checks.Lookup,
    "sensitive_field": value_checks.SensitiveField,
    "max_items": value_checks.MaxItems,
    "compare": value_checks.Compare,
    "tool": value_checks.WholeTool,
    "schema": SchemaCheck,
    "provenance": Provenance,
    "sequence": Sequence,
    "secret": Secret,
}


def _table(values: fields.Field[Any], **options: Any) -> fields.Dict:
    return fields.Dict(fields.String(), values, **options)


class _PolicyKeys(Strict):
    version = format_version(FORMAT_VERSION)
    provider = fields.String(required=True)
    comment = fields.String()
    granted_scopes = words(required=True)
    tool_scopes = _table(fields.String(validate=NOT_EMPTY), required=True, validate=NOT_EMPTY)
    tool_tags = _table(words(), load_default=dict)
    tool_descriptions = _table(_table(fields.String(), validate=NOT_EMPTY), load_default=dict)
    rules = fields.List(fields.Dict(), load_default=list)
    lookups = _table(_table(fields.String()), load_default=dict)
    learned_from = words(load_default=list)


def load_policy(path: Path) -> Policy:
    data = read_json(path)
    return parse_policy(data, str(path), hashlib.sha256(read_bytes(path)).hexdigest())


def parse_policy(data: Any, source: str = "the policy", version: str = "") -> Policy:
    values = load(_PolicyKeys(), _without_blanks(data), source)
    tags: dict[str, list[str]] = values["tool_tags"]
    tagged = {
        tag: frozenset(tool for tool in tags if tag in tags[tool])
        for tag in {tag for own in tags.values() for tag in own}
    }
    around = Surroundings(values["tool_scopes"], tagged, values["lookups"])
    try:
        around.known(tags, "tool_tags")
        around.known(values["tool_descriptions"], "tool_descriptions")
        described = {name: _tidied(name, own) for name, own in values["tool_descriptions"].items()}
    except ValueError as error:
        raise BadInput(f"{source}: {error}") from None
    rules: dict[str, Rule] = {}
    for index, written in enumerate(values["rules"]):
        at = f"rules[{index}]"
        try:
            rule = _rule(_without_blanks(written), around, described, source, at)
        except ValueError as error:
            raise BadInput(f"{source}: {at}.{error}") from None
        if rule.id in rules or rule.id == SCOPE_RULE:
            raise BadInput(f'{source}: {at}.id: "{rule.id}" is taken. Give each rule its own id.')
        rules[rule.id] = rule
    return Policy(
        version,
        frozenset(values["granted_scopes"]),
        values["tool_scopes"],
        described,
        tuple(rules.values()),
        tuple(values["learned_from"]),
    )


def _rule(written: Json, around: Surroundings, described: Json, source: str, at: str) -> Rule:
    kind = written.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        fault = "is missing" if kind is None else f'"{kind}" is not known'
        raise ValueError(f"kind: {fault}. {suggest(kind, KINDS)}")
    keys = _keys_of(kind)
    if "each" not in keys.fields and written.pop("each", False):
        raise ValueError(f"each: does not apply to a rule of kind {kind}. Remove it.")
    rule = load(keys, written, source, at)
    if "tool" in rule and "tag" in rule:
        raise ValueError("tag: a rule takes a tool or a tag, not both. Remove one.")
    description = tidy(rule["tool_description"]) if "tool_description" in rule else None
    # Otherwise a reworded description would shed the rule and keep the scope.
    if description is not None and description not in described.get(rule.get("tool", ""), ()):
        raise ValueError(
            "tool_description: is not listed for the rule's tool. Add it under tool_descriptions."
        )
    check, tools = KINDS[kind](rule, around), around.governed_by(rule)
    effect = Decision(rule["effect"])
    return Rule(rule["id"], kind, check, effect, rule.get("message"), tools, description)


@cache
def _keys_of(kind: str) -> RuleKeys:
    return KINDS[kind].Keys()


def _tidied(name: str, scopes: dict[str, str]) -> dict[str, str]:
    tidied = {tidy(description): scope for description, scope in scopes.items()}
    if len(tidied) < len(scopes):
        raise ValueError(f"tool_descriptions.{name}: two differ only in spacing. Keep one.")
    return tidied


def _without_blanks(data: Any) -> Any:
    """aex-toolgate reads null and "" as a key that is left out."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if value is not None and value != ""}
