"""How much of each call an auditor can recover from a log: nine fields and five scores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from fractions import Fraction
from pathlib import Path
from typing import Any

from veto_core.audit.calls import FOLLOW_UPS, CallLine, FollowUp, join_calls
from veto_core.audit.chain import OUR_SCHEMA, SCHEMAS, head_path
from veto_core.audit.files import just_rotated
from veto_core.audit.other_logs import read_array, read_other_log, under_our_keys
from veto_core.audit.reader import BrokenChain, open_log, read_chain
from veto_core.audit.toolgate_records import chain_fault, is_toolgates
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.jsonio import Json

FORMAT = "vetobench/audit-score/v1"
PLAIN, APPEND_ONLY, HASH_CHAINED = 0, 1, 2
_SCOPE_RULE = "P1-scope"
_PLACEHOLDERS = frozenset(
    "none null nil n/a na unknown unset undefined unspecified default anonymous redacted "  # noqa: SIM905
    "placeholder todo tbd".split()
)


class Fact(Flag):
    TIMESTAMP = auto()
    AGENT = auto()
    PRINCIPAL = auto()
    SESSION = auto()
    TOOL = auto()
    ARGUMENTS = auto()
    DECISION = auto()
    SCOPE = auto()
    VERSIONED_RULE = auto()
    APPROVAL = auto()
    OUTCOME = auto()
    INTEGRITY = auto()


FIELDS = {
    "timestamp": Fact.TIMESTAMP,
    "identity": Fact.AGENT | Fact.PRINCIPAL | Fact.SESSION,
    "tool": Fact.TOOL,
    "arguments": Fact.ARGUMENTS,
    "decision": Fact.DECISION,
    "rule_or_scope": Fact.VERSIONED_RULE,
    "approval": Fact.APPROVAL,
    "outcome": Fact.OUTCOME,
    "integrity": Fact.INTEGRITY,
}


@dataclass(frozen=True)
class Scorecard:
    records: int
    scores: dict[str, float]
    fields_of_9: float
    fields: dict[str, int]
    """By field, how many records hold it."""
    value_rules: int
    skipped_lines: int
    broken: str | None
    """Why a log that claims to be a chain got no credit for it."""

    def to_json(self) -> Json:
        return {"schema": FORMAT, **vars(self)}


def score_log(path: Path, value_rules: int | None = None, append_only: bool = False) -> Scorecard:
    """`value_rules` is the policy's number of them. Without it, those that fired are counted."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path}: not a file. Save the log to one, and give its path.")
    broken = None
    array = None if just_rotated(path) else read_array(path)
    if array and is_toolgates(array):
        fault = chain_fault(array)
        # The gate's records name their policy by its provider, and the gate counts that.
        array = [{"policy_version": record.get("provider")} | record for record in array]
        if fault is None:
            return _Tally(map(under_our_keys, array), HASH_CHAINED).card(path, value_rules)
        broken = f"{path}: {fault}."
    elif array is None and _claims_a_chain(path):
        try:
            return _Tally(read_chain(path), HASH_CHAINED).card(path, value_rules)
        except BrokenChain as error:
            broken = str(error)
    integrity = APPEND_ONLY if append_only and not broken else PLAIN
    records = read_other_log(path) if array is None else map(under_our_keys, array)
    return _Tally(records, integrity).card(path, value_rules, broken)


class _Tally:
    """Counts calls by the facts that they hold."""

    def __init__(self, records: Iterable[Json], integrity: int) -> None:
        self._integrity = integrity
        self._calls: Counter[Fact] = Counter()
        self._fired: set[str] = set()
        self._skipped = 0
        for _, facts in join_calls(self._as_our_events(records), self._facts_of, self._facts_after):
            self._calls[facts] += 1

    def _as_our_events(self, records: Iterable[Json]) -> Iterator[Json]:
        """In another program's log, any line that names a tool is a call."""
        for record in records:
            if record.get("schema") not in SCHEMAS:
                if not _is_value(record.get("outcome")):
                    record["outcome"] = None
                if record.get("event") not in ("call", *FOLLOW_UPS):
                    if record.get("tool"):
                        record["event"] = "call"
                    else:
                        self._skipped += 1
            yield record

    def _facts_of(self, call: CallLine) -> Fact:
        facts = _facts_in(vars(call))
        if Fact.SCOPE in facts and _is_value(call.rule):
            self._fired.add(str(call.rule))
        return facts | Fact.INTEGRITY if self._integrity else facts

    def _facts_after(self, before: Fact, line: FollowUp) -> Fact:
        """The call is counted anew, so it leaves its earlier count."""
        self._calls[before] -= 1
        # An approval ends the outcome `held`: the call has none until its result comes.
        facts = before & ~Fact.OUTCOME
        if _is_value(line.approval):
            facts |= Fact.APPROVAL
        return facts | Fact.OUTCOME if _is_value(line.outcome) else facts

    def card(self, path: Path, value_rules: int | None, broken: str | None = None) -> Scorecard:
        if not (total := self._calls.total()):
            if broken:
                raise WorkFailed(broken)
            raise BadInput(
                f"{path}: holds no tool call. Give an audit log, JSON lines with a `tool`, "
                "a toolgate's /v1/records, or lines of a time and a tool's name."
            )
        rules = len(self._fired - {_SCOPE_RULE}) if value_rules is None else value_rules

        def holding(*each: Fact) -> int:
            return sum(n for facts, n in self._calls.items() for one in each if one in facts)

        def mean(points: int, out_of: int = 1) -> float:
            # Half rounds up, exactly: round() would make 0.625 into 0.62.
            return int(Fraction(points, total * out_of) * 100 + Fraction(1, 2)) / 100

        scores = {
            "action_recoverability": mean(holding(Fact.TOOL | Fact.ARGUMENTS | Fact.OUTCOME)),
            "lifecycle_coverage": mean(total + holding(Fact.TOOL, Fact.DECISION, Fact.OUTCOME), 4),
            "policy_checkability": mean(
                holding(Fact.SCOPE) + rules * holding(Fact.ARGUMENTS), rules + 1
            ),
            "responsibility_attribution": mean(
                holding(Fact.PRINCIPAL, Fact.AGENT, Fact.SESSION, Fact.APPROVAL), 4
            ),
            "evidence_integrity": float(self._integrity),
        }
        fields = {name: holding(facts) for name, facts in FIELDS.items()}
        of_9 = mean(sum(fields.values()))
        return Scorecard(total, scores, of_9, fields, rules, self._skipped, broken)


def _facts_in(record: Json) -> Fact:
    identity = record.get("identity")
    identity = identity if isinstance(identity, dict) else {}
    ruled_by = _is_value(record.get("rule")) or _is_value(record.get("scope"))
    held = (
        (Fact.TIMESTAMP, _is_value(record.get("timestamp"))),
        (Fact.AGENT, _is_value(identity.get("agent"))),
        (Fact.PRINCIPAL, _is_value(identity.get("principal"))),
        (Fact.SESSION, _is_value(identity.get("session"))),
        (Fact.TOOL, _is_value(record.get("tool"))),
        (Fact.ARGUMENTS, _are_arguments(record.get("arguments"))),
        (Fact.DECISION, _is_value(record.get("decision"))),
        (Fact.SCOPE, _is_value(record.get("scope"))),
        (Fact.VERSIONED_RULE, ruled_by and _is_value(record.get("policy_version"))),
        (Fact.APPROVAL, _is_value(record.get("approval"))),
        (Fact.OUTCOME, _is_value(record.get("outcome"))),
    )
    return Fact(sum(fact.value for fact, there in held if there))


def _is_value(value: Any) -> bool:
    if isinstance(value, str):
        word = value.strip(" \t\r\n-?*._<>[]()").lower()
        return bool(word) and word not in _PLACEHOLDERS
    return bool(value)


def _are_arguments(value: Any) -> bool:
    """`{}` counts: it is all there is to know of a call that has none."""
    return isinstance(value, dict) or _is_value(value)


def _claims_a_chain(path: Path) -> bool:
    # Not by its first line alone: a chain with a line put on top is a broken chain.
    if head_path(path).exists():
        return True
    with open_log(path) as file:
        return bool(OUR_SCHEMA.search(file.read(2**16)))
