"""Small policies and conversations."""

import json

from judges.policy.loading import parse_policy
from veto_core.call import Call, Context, Step

TOOLS = ("send", "contacts", "web", "notes")


def document(*rules, **keys):
    numbered = [{"id": f"R{number}"} | rule for number, rule in enumerate(rules, 1)]
    scopes = {tool: f"use:{tool}" for tool in TOOLS}
    return {
        "provider": "p",
        "granted_scopes": ["*"],
        "tool_scopes": scopes,
        "rules": numbered,
    } | keys


def outcome(rule, arguments, context=None, parameters=None, **keys):
    """`passes`, `fires` or `unverifiable`: what one rule on the tool `send` makes of a call."""
    policy = parse_policy(document({"tool": "send"} | rule, **keys))
    verdict = policy.rule(Call("send", arguments, parameters=parameters, context=context))
    if verdict.decision == "allow":
        return "passes"
    assert verdict.category == "R1"
    return "unverifiable" if verdict.reason.startswith("cannot verify: ") else "fires"


def conversation(user="", *steps):
    """Each step is (tool, arguments, result). A result that is not text is given as JSON."""

    def text(result):
        return result if result is None or isinstance(result, str) else json.dumps(result)

    return Context((user,), tuple(Step(name, given, text(result)) for name, given, result in steps))
