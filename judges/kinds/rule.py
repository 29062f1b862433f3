"""A value-gate policy, ruled in place."""

import logging

from marshmallow import fields

from judges.base import Judge, JudgeSettings
from judges.policy.loading import load_policy
from judges.policy.policy import Rule
from veto_core.call import Call
from veto_core.config import Config
from veto_core.errors import BadInput
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice
from veto_core.verdict import Verdict


class RuleSettings(JudgeSettings):
    policy = fields.String(required=True)
    mode = Choice(("full", "scope"), load_default="full")


class RuleJudge(Judge):
    Settings = RuleSettings

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        try:
            self.policy = load_policy(user_path(settings["policy"]))
        except BadInput as error:
            raise BadInput(f"{self.place}.policy: {error}") from None
        self.policy_version = self.policy.version
        self._scope_only = settings["mode"] == "scope"
        # aex-toolgate takes such a rule, so it is no error here either.
        for rule in self.policy.rules:
            if rule.tools and rule.tools.isdisjoint(self.policy.tool_scopes):
                logging.getLogger(__name__).warning(
                    "%s: the rule %r never fires: its tool is not in tool_scopes. Fix the name.",
                    self.place,
                    rule.id,
                )
        reading = [rule for rule in self.policy.rules if rule.check.needs_context]
        if reading and not self._scope_only and settings["sees"] != "context":
            raise BadInput(
                f'{self.place}: the {reading[0].kind} rule "{reading[0].id}" of '
                f"{settings['policy']} reads the conversation. Add `sees: context` to this judge."
            )

    @property
    def rules_in_force(self) -> tuple[Rule, ...]:
        return () if self._scope_only else self.policy.rules

    def rule(self, call: Call) -> Verdict:
        return self.policy.rule(call, self._scope_only)

    def identity(self) -> Json:
        return {"policy": self.policy_version, "mode": self.settings["mode"]}

    def tuned_on(self) -> list[str]:
        return list(dict.fromkeys([*super().tuned_on(), *self.policy.learned_from]))


PLUGIN = RuleJudge
