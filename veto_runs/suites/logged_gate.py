"""The gate that made a log, as far as it can be asked again without a server."""

from collections.abc import Iterable

from judges.gate import Gate
from judges.kinds.rule import RuleJudge
from judges.layer import Layer
from judges.registry import JudgeRegistry
from veto_core.audit.past_calls import LoggedCall
from veto_core.config import Config
from veto_core.formats.jsonio import Json
from veto_core.verdict import Ruling, Verdict
from veto_runs.suites.checking import check_call, could_not_verify
from veto_runs.suites.files import call_of


class LoggedGate:
    def __init__(self, calls: Iterable[LoggedCall], config: Config | None) -> None:
        self._configured = JudgeRegistry(config).layers if config else {}
        latest: dict[str, tuple[str, str | None]] = {}
        for line in (logged.line for logged in calls):
            for verdict in line.verdicts or ():
                if line.timestamp >= latest.get(verdict["judge"], ("", None))[0]:
                    latest[verdict["judge"]] = line.timestamp, verdict.get("policy_version")
        self._versions = {name: version for name, (_, version) in latest.items()}
        self._policies = {name: own for name in latest if (own := self._unchanged_policy(name))}

    @property
    def policies_not_at_hand(self) -> list[str]:
        return [name for name, own in self._versions.items() if own and name not in self._policies]

    def history_that_mattered(self, logged: LoggedCall) -> object:
        """None where the ruling cannot have rested on the conversation. In doubt, all of it."""
        context, verdicts = logged.call.context, logged.line.verdicts or ()
        if context is None or logged.line.sees_context is False:
            return None
        reads = {own for v in verdicts for own in self._reads(v["judge"], logged)}
        if verdicts and reads <= {"sequence"}:
            return [step.name for step in context.steps] if reads else None
        return context.to_json()

    def asks_again(self, judge: str) -> bool:
        return judge in self._policies

    def asks_all_again(self, ruling: Ruling) -> bool:
        return all(self.asks_again(verdict.judge) for verdict in ruling.verdicts)

    def is_outdated(self, ruling: Ruling) -> bool:
        return any(v.policy_version != self._versions[v.judge] for v in ruling.verdicts)

    def gives_again(self, ruling: Ruling, entry: Json) -> bool:
        """Whether each policy at hand says of the entry what it said of the logged call."""
        asked = [verdict for verdict in ruling.verdicts if verdict.judge in self._policies]
        return all(self._says_again(verdict, entry) for verdict in asked)

    def _says_again(self, logged: Verdict, entry: Json) -> bool:
        layer = self._policies[logged.judge]
        call, gate = call_of(entry, "A logged call"), Gate(layer.name, (layer,))
        ruling = check_call(call, gate, layer.judge.config).ruling
        return ruling is not None and [*map(_gist, ruling.verdicts)] == [_gist(logged)]

    def _unchanged_policy(self, name: str) -> Layer | None:
        """By its version, since an edited policy must not decide which logged rulings stand."""
        fitting = [
            layer
            for layer in self._configured.values()
            if isinstance(layer.judge, RuleJudge)
            and layer.judge.policy_version == self._versions[name]
        ]
        return next((own for own in fitting if own.name == name), fitting[0] if fitting else None)

    def _reads(self, name: str, logged: LoggedCall) -> set[str]:
        """The kinds of rule by which a layer read this call's conversation, or `anything`."""
        layer = self._policies.get(name)
        if layer and isinstance(layer.judge, RuleJudge):
            rules = (rule for rule in layer.judge.rules_in_force if rule.check.needs_context)
            return {r.kind for r in rules if r.tools is None or logged.call.name in r.tools}
        # A log of the first release does not say whether its gate read conversations.
        layer = self._configured.get(name) if logged.line.sees_context is None else None
        return set() if layer and not layer.sees_context else {"anything"}


def _gist(verdict: Verdict) -> object:
    """A rule that can no longer read its argument fires too, but is no longer tested."""
    return verdict.decision, verdict.category, could_not_verify(verdict)
