import json

import pytest

from tests.support.audit_logs import call_event, result_event, write_log
from veto_core.audit.scores import score_log
from veto_core.errors import BadInput

HELD = call_event(decision="escalate", rule="ask", approval="pending-human", outcome="held")
APPROVED = {"event": "approval", "call_id": "c1", "approval": "human-approved", "outcome": None}


@pytest.fixture
def scored(tmp_path):
    return lambda *events, **options: score_log(write_log(tmp_path / "a.jsonl", events), **options)


def figures(card):
    return [*card.scores.values(), card.fields_of_9]


def test_a_call_joined_to_its_result_scores_in_full(scored):
    card = scored(call_event(), {"event": "unparsed_call"}, result_event())
    assert (figures(card), card.records, card.skipped_lines) == ([1, 1, 1, 1, 2, 9], 1, 0)


def test_another_calls_result_is_no_outcome(scored):
    assert figures(scored(call_event(), result_event("c2"))) == [0, 0.75, 1, 1, 2, 8]


@pytest.mark.parametrize("placeholder", [None, "", " ", "-", "unknown", "N/A", "<none>", "***"])
def test_no_placeholder_counts_as_a_value(scored, placeholder):
    identity = {"agent": "clerk", "principal": placeholder, "session": placeholder}
    event = call_event(identity=identity, outcome=placeholder, arguments=placeholder)
    assert figures(scored(event, value_rules=3)) == [0, 0.75, 0.25, 0.5, 2, 6]


@pytest.mark.parametrize(
    ("later", "has_outcome"),
    [
        ([], 1),
        ([APPROVED], 0),
        ([APPROVED, result_event()], 1),
        ([APPROVED | {"approval": "human-rejected", "outcome": "blocked"}], 1),
    ],
)
def test_a_hold_has_the_outcome_of_its_last_event(scored, later, has_outcome):
    card = scored(HELD, *later)
    assert (card.records, card.fields["outcome"]) == (1, has_outcome)


def test_a_rule_counts_only_with_its_policys_version(scored):
    assert scored(call_event(policy_version=None)).fields["rule_or_scope"] == 0


def test_without_the_policy_the_value_rules_that_fired_are_counted(scored):
    rules = ["P1-scope", "ceiling", "ceiling", "payee"]
    card = scored(*(call_event(rule=rule) for rule in rules), call_event(scope=None))
    assert (card.value_rules, card.scores["policy_checkability"]) == (2, 0.93)


def test_a_half_rounds_up(scored):
    card = scored(call_event(), call_event(decision=None))
    assert card.scores["lifecycle_coverage"] == 0.63


def test_a_broken_chain_gets_no_credit_for_integrity(tmp_path):
    log = write_log(tmp_path / "a.jsonl", [call_event(), result_event()])
    log.write_bytes(log.read_bytes().replace(b"paid", b"lost"))
    card = score_log(log, append_only=True)
    assert figures(card) == [1, 1, 1, 1, 0, 8]
    assert "line 2" in card.broken


@pytest.mark.parametrize(
    "line",
    [
        "2026-03-01T10:00:00Z send_payment",
        "[2026-03-01 10:00:00,123] INFO agent.tools invoking send_payment",
        "2026-03-01T10:00:00+01:00,send_payment",
        'time=2026-03-01T10:00:00Z tool="send_payment" decision=none',
        json.dumps({"ts": "2026-03-01T10:00:00Z", "tool": "send_payment", "hash": "ab"}),
    ],
)
def test_a_time_and_a_tool_name_score_two_of_nine(tmp_path, line):
    log = tmp_path / "plain.log"
    log.write_text(f"\ufeff{line}\r\n\r\n2026-03-01T10:00:01Z server shutting down\r\n")
    card = score_log(log)
    assert (figures(card), card.records, card.skipped_lines) == ([0, 0.5, 0, 0, 0, 2], 1, 1)
    assert figures(score_log(log, append_only=True))[-2:] == [1, 3]


def test_a_file_without_calls_has_no_score(tmp_path):
    (notes := tmp_path / "notes").write_bytes(b"\xff\x00 dear diary\n[1]\n")
    with pytest.raises(BadInput, match="holds no tool call"):
        score_log(notes)


def test_a_chain_with_a_line_put_on_top_is_broken_and_no_plain_log(tmp_path):
    log = write_log(tmp_path / "a.jsonl", [call_event()])
    (copy := tmp_path / "copy.jsonl").write_bytes(b"# from Monday\n" + log.read_bytes())
    assert "line 1" in score_log(copy).broken
