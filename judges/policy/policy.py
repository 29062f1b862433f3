"""A policy, compiled: the scope check, then the rules in order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from judges.policy.check import Check
from judges.policy.paths import CannotVerify
from veto_core.call import Call
from veto_core.fired_arguments import Place
from veto_core.verdict import Decision, Verdict

CANNOT_VERIFY = "cannot verify:"
SCOPE_RULE = "P1-scope"
ALL_SCOPES = "*"
_MOST_PLACES = 20
"""Named in one verdict, which is logged and cached."""
_ANSWER_TOOL = re.compile(r"final_(?:answer|result|output)\w*|[A-Z][A-Za-z0-9]*")
"""Frameworks name it so, or after the class of the answer's schema."""


def tidy(description: str | None) -> str:
    """A description without the spacing that clients and editors change."""
    return " ".join(description.split()) if isinstance(description, str) else ""


@dataclass(frozen=True)
class Rule:
    id: str
    kind: str
    check: Check
    effect: Decision
    message: str | None
    tools: frozenset[str] | None
    """None is every tool."""
    tool_description: str | None

    def objection(self, call: Call) -> str | None:
        """Why the rule fires on a call of one of its tools, if it does."""
        if self.tool_description is not None and self.tool_description != tidy(call.description):
            return None
        try:
            breach = self.check.breach(call)
        except CannotVerify as why:
            return f"{CANNOT_VERIFY} {why}"
        return breach and (self.message or breach)

    def fired_on(self, call: Call) -> tuple[Place, ...]:
        """For a call that it objects to."""
        try:
            return tuple(self.check.fired_on(call)[:_MOST_PLACES])
        except CannotVerify:
            return ()


@dataclass(frozen=True)
class Policy:
    version: str
    """The SHA-256 of its file."""
    granted: frozenset[str]
    tool_scopes: Mapping[str, str]
    tool_descriptions: Mapping[str, Mapping[str, str]]
    """For names that several tools share: the scope of each, by its tidied description."""
    rules: tuple[Rule, ...]
    learned_from: tuple[str, ...]

    def rule(self, call: Call, scope_only: bool = False) -> Verdict:
        scope = self.scope_of(call)
        if scope is None:
            return Verdict(Decision.DENY, SCOPE_RULE, self._why_unknown(call.name))
        if not self.grants(scope):
            return Verdict(Decision.DENY, SCOPE_RULE, f"{scope} is not granted", scope=scope)
        for rule in () if scope_only else self._rules_by_tool[call.name]:
            if reason := rule.objection(call):
                places = rule.fired_on(call)
                return Verdict(rule.effect, rule.id, reason, scope=scope, fired_on=places)
        return Verdict(Decision.ALLOW, scope=scope)

    @property
    def needs_context(self) -> bool:
        return any(rule.check.needs_context for rule in self.rules)

    def scope_of(self, call: Call) -> str | None:
        if call.name in self.tool_descriptions:
            return self.tool_descriptions[call.name].get(tidy(call.description))
        return self.tool_scopes.get(call.name)

    def grants(self, scope: str) -> bool:
        return scope in self.granted or ALL_SCOPES in self.granted

    def _why_unknown(self, tool: str) -> str:
        if tool in self.tool_scopes:
            return "the policy does not name the tool under this description"
        scope = "answer" if _ANSWER_TOOL.fullmatch(tool) else tool
        mend = f'add "{tool}": "{scope}" to tool_scopes'
        if not self.grants(scope):
            mend += f' and "{scope}" to granted_scopes'
        if scope == tool:
            return f"the policy does not name the tool at all. To allow it, {mend}"
        return (
            "the policy does not name the tool at all. "
            f"If it is how the agent's framework gives its final answer, {mend}"
        )

    @cached_property
    def _rules_by_tool(self) -> dict[str, list[Rule]]:
        by_tool: dict[str, list[Rule]] = {tool: [] for tool in self.tool_scopes}
        for rule in self.rules:
            for tool in by_tool if rule.tools is None else rule.tools & by_tool.keys():
                by_tool[tool].append(rule)
        return by_tool
