"""What a person should know about a policy that loads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from judges.policy.links import is_mail, is_public_suffix, is_site
from judges.policy.paths import ArgPath
from judges.policy.policy import ALL_SCOPES, Policy, Rule
from judges.policy.values import is_plain
from veto_core.call import Call
from veto_core.errors import suggest
from veto_core.formats.jsonio import Json

_OUR_KINDS = ("schema", "provenance", "sequence", "secret")
_OUR_KEYS = ("optional", "spaces", "tool_description")
_PATTERN_PIECE = re.compile(
    r"\[\^(?:\\.|\[:\w+:\]|[^\]])+\]|\{\d+,\d*\}|\(\?P?<\w+>|\[:\w+:\]|\\x20|\\.|.", re.DOTALL
)
_SPACES = (" ", "\\ ", "\\s", "\\x20", "[:space:]", "[:blank:]")
_OPEN_HOST = re.compile(r"[A-Za-z][\w+.-]*://[^/?#]+")
_ADD_SPACES = ' Add "spaces": true to the rule.'


def doubts(policy: Policy, written: Json, calls: Iterable[Call] = ()) -> Iterator[str]:
    """Things that are legal and seldom meant. `calls` show which arguments the tools have."""
    scopes = set(policy.tool_scopes.values())
    scopes.update(scope for own in policy.tool_descriptions.values() for scope in own.values())
    for scope in sorted(policy.granted - scopes - {ALL_SCOPES}):
        yield f'No tool has the granted scope "{scope}". {suggest(scope, scopes)}'
    schemas: dict[str, list[Json]] = defaultdict(list)
    for call in calls:
        if isinstance(call.parameters, dict) and call.parameters not in schemas[call.name]:
            schemas[call.name].append(call.parameters)
    for rule, compiled in zip(written.get("rules") or (), policy.rules, strict=True):
        found = (
            *_about_tools(rule, policy),
            *_about_arguments(rule, compiled, schemas),
            *_about_values(rule),
        )
        yield from (f'The rule "{rule["id"]}" {doubt}' for doubt in found)


def beyond_toolgate(written: Json) -> list[str]:
    """What it uses that aex-toolgate refuses or ignores."""
    rules = written.get("rules") or ()
    used = [rule["kind"] for rule in rules if rule["kind"] in _OUR_KINDS]
    used += [key for rule in rules for key in _OUR_KEYS if rule.get(key)]
    used += ["tool_descriptions"] if written.get("tool_descriptions") else []
    return sorted(set(used))


def _about_tools(rule: Json, policy: Policy) -> Iterator[str]:
    if (tool := rule.get("tool")) and tool not in policy.tool_scopes:
        hint = suggest(tool, policy.tool_scopes)
        yield f'governs nothing: "{tool}" is not in tool_scopes. {hint}'
    if rule.get("arg") and not (tool or rule.get("tag") or rule.get("optional")):
        yield f"names no tool, so it fires on every call without {rule['arg']}."


def _about_arguments(rule: Json, compiled: Rule, schemas: dict[str, list[Json]]) -> Iterator[str]:
    tools = sorted(t for t in schemas if compiled.tools is None or t in compiled.tools)
    for path in filter(None, (rule.get("arg"), rule.get("match_arg"))):
        gaps = [_gap(schema, ArgPath.parse(path)) for tool in tools for schema in schemas[tool]]
        if gaps and all(gaps):
            effect = "checks no call" if rule.get("optional") else "fires on every call"
            lack = f"the logged schema of {', '.join(tools)} has no {gaps[0]}"
            yield f"{effect} that follows its tool's schema: {lack}"


def _gap(schema: Any, path: ArgPath) -> str | None:
    """The first key of the path that the schema lacks, as far as it spells its keys out."""
    for key, is_list in path.segments:
        declared = schema.get("properties") if isinstance(schema, dict) else None
        if not isinstance(declared, dict) or path.text in declared:
            return None
        if key not in declared:
            return f'"{key}". {suggest(key, declared)}'
        schema = declared[key]
        if is_list and isinstance(schema, dict):
            schema = schema.get("items")
    return None


def _about_values(rule: Json) -> Iterator[str]:
    kind, spaces = rule["kind"], bool(rule.get("spaces"))
    if kind == "pattern":
        yield from _about_pattern(rule["pattern"], spaces)
    for entry in rule["allowed"] if kind in ("allowlist", "prefix", "suffix", "domain") else ():
        sample = {"prefix": f"{entry}x", "suffix": f"x{entry}"}.get(kind, entry)
        if not is_plain(sample, spaces):
            mend = _ADD_SPACES if is_plain(sample, spaces=True) else ""
            yield f'can never match "{entry}", which is not one plain value.{mend}'
        elif kind == "prefix" and ".." in entry:
            yield f'can never match "{entry}", since a value with .. cannot be verified.'
        elif not entry and kind != "allowlist":
            yield "has an empty entry, which matches every value."
        elif wider := _wider(kind, entry):
            yield f'allows "{entry}", and so also {wider}'


def _about_pattern(pattern: str, spaces: bool) -> Iterator[str]:
    pieces = _PATTERN_PIECE.findall(pattern)
    if not spaces and any(piece in _SPACES for piece in pieces):
        yield f"has a space in its pattern, but fires on every value with one.{_ADD_SPACES}"
    marks = {piece[-1] for piece in pieces if len(piece) <= 2 and piece[-1] in ",;<>\"'\\"}
    if marks:
        listed = " ".join(sorted(marks))
        yield f"has {listed} in its pattern, but fires on every value with such a character."


def _wider(kind: str, entry: str) -> str | None:
    """What an entry lets through that it does not seem to, and the mend."""
    if kind == "domain" and is_public_suffix(entry):
        return "the site of anyone who registers a name beneath it. List your own hosts."
    if kind == "suffix" and (is_mail(entry) or is_site(entry)):
        return f'"other{entry}". Use a rule of kind {"allowlist" if "@" in entry else "domain"}.'
    if kind != "prefix":
        return None
    if _OPEN_HOST.fullmatch(entry) or is_mail(entry) or (is_site(entry) and "/" not in entry):
        longer = (
            f"{entry}@other.example"
            if ":" in entry.partition("//")[2]
            else f"{entry}.other.example"
        )
        return f'"{longer}". End a URL with /, or use a rule of kind domain.'
    if "/" in entry and entry[-1].isalnum():
        return f'"{entry}-other". If it is a folder, end it with /.'
    return None
