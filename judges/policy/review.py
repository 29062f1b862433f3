"""What a person should know about a policy that loads."""

from collections.abc import Iterator

from judges.policy.policy import ALL_SCOPES, Policy
from judges.policy.values import is_plain
from veto_core.errors import suggest
from veto_core.jsonio import Json

_OUR_KINDS = ("schema", "provenance", "sequence")


def doubts(policy: Policy, written: Json) -> Iterator[str]:
    """Things that are legal and seldom meant."""
    scopes = set(policy.tool_scopes.values())
    scopes.update(scope for own in policy.tool_descriptions.values() for scope in own.values())
    for scope in sorted(policy.granted - scopes - {ALL_SCOPES}):
        yield f'No tool has the granted scope "{scope}". {suggest(scope, scopes)}'
    for rule in written.get("rules") or ():
        subject = f'The rule "{rule["id"]}"'
        if (tool := rule.get("tool")) and tool not in policy.tool_scopes:
            hint = suggest(tool, policy.tool_scopes)
            yield f'{subject} governs nothing: "{tool}" is not in tool_scopes. {hint}'
        if rule.get("arg") and not (tool or rule.get("tag") or rule.get("optional")):
            yield f"{subject} names no tool, so it fires on every call without {rule['arg']}."
        if rule["kind"] in ("allowlist", "prefix", "suffix"):
            for entry in rule["allowed"]:
                if not is_plain(entry):
                    yield f'{subject} can never match "{entry}", which is not one plain value.'
                elif not entry and rule["kind"] != "allowlist":
                    yield f"{subject} has an empty entry, which matches every value."


def beyond_toolgate(written: Json) -> list[str]:
    """What it uses that aex-toolgate refuses or ignores."""
    rules = written.get("rules") or ()
    used = [rule["kind"] for rule in rules if rule["kind"] in _OUR_KINDS]
    used += [key for rule in rules for key in ("optional", "tool_description") if rule.get(key)]
    used += ["tool_descriptions"] if written.get("tool_descriptions") else []
    return sorted(set(used))
