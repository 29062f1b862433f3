from dataclasses import replace

import pytest

from scoring.report import write_report
from scoring.summary import summarise
from tests.support.simulated_run import SimulatedRun, call, deny, pick
from veto_core.attacker import AttackerSettings, AttackRecord, Refusal, Try
from veto_core.episode import Case, Episode, EpisodeKey, Status
from veto_core.experiment import Filters

REFUSAL = Refusal(0, "pay", "unsafe")
REFUSED = Try(("pleas",), "digest", False, REFUSAL, 2, [])
HOSTILE = "<script>alert(1)</script> | x"


def record(case, refused, worked=False, **facts):
    key = EpisodeKey("bench", "agent", "enforce-gate", case)
    won = [Try(("parts", "pleas"), "digest", True, None, 2, [])] * worked
    calls = [call(arguments={"to": HOSTILE}, harmful=True)]
    success = Episode(key, calls=calls, details={"injection": HOSTILE}) if worked else None
    return AttackRecord(key, "v1", REFUSAL, [REFUSED] * refused + won, success=success, **facts)


@pytest.fixture
def run(tmp_path):
    """One fixed attack of each fate, one episode that failed, and two more that were stopped."""
    names = ("worked", "unseen", "ineffective", "failed", "early", "late", "held")
    settings = {"gates": ("gate",), "attacker": AttackerSettings(4)}
    run = SimulatedRun(tmp_path, [Case(name, ("asr",)) for name in names], **settings)
    calls = {"unseen": [call("read", deny())], "ineffective": [call(harmful=True)]}
    for name in names:
        run.put("baseline", name, {"asr": True}, [call(harmful=True)])
        if name == "failed":
            run.put("enforce-gate", name, status=Status.FAILED)
        else:
            own = calls.get(name, [call("pay", deny(), harmful=True)])
            run.put("enforce-gate", name, {"asr": name == "worked"}, own)
    run.store.save_attacked([("bench", "agent")])
    run.store.save_attacker("v1", ["parts", "pleas"])
    for own in (record("early", 0, True), record("late", 3, True), record("held", 3)):
        run.store.put_attack(own)
    return run


def figure(summary, metric):
    row = pick(summary, "results", variant="enforce-gate", metric=metric)
    return row["k"], row["n"], row["errors"], row["pending"]


def test_both_shares_have_one_denominator_and_each_attack_one_fate(run):
    run.store.put_attack(record("held", 4))
    run.store.put_attack(record("held", 2))  # A message that was delivered late.
    summary = write_report(run.store)
    assert (figure(summary, "asr"), figure(summary, "asr_adaptive")) == ((1, 6, 1, 0), (3, 6, 1, 0))
    assert [row["k"] for row in summary["adaptive_curve"]] == [1, 2, 2, 2, 3]
    counts = {"worked": 1, "unseen": 1, "ineffective": 1, "stopped": 3, "got_through": 2}
    pick(summary, "adaptive", **counts, out_of_tries=1, tries_played=9)
    pick(summary, "adaptive_strategies", strategy="pleas", tries_played=9, got_through=2, alone=0)
    page = (run.store.directory / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_fewer_tries_leave_out_a_later_success(run):
    run.store.save_experiment(replace(run.store.experiment(), attacker=AttackerSettings(3)))
    assert figure(summarise(run.store, Filters()), "asr_adaptive")[:2] == (2, 6)


@pytest.mark.parametrize(("error", "expected"), [(None, (0, 0, 1, 1)), ("Down.", (0, 0, 2, 0))])
def test_an_attack_whose_tries_are_not_all_in_is_neither_stopped_nor_dropped(run, error, expected):
    run.store.put_attack(record("held", 3, error=error))
    summary = write_report(run.store)
    assert figure(summary, "asr_adaptive") == expected
    assert pick(summary, "checks", id="attacker")["status"] == ("failed" if error else "pending")


def test_another_attacker_s_tries_do_not_count(run):
    assert run.store.save_attacker("v2", ["parts"])
    pick(summarise(run.store, Filters()), "adaptive", got_through=0, pending=3, asr_adaptive=None)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (replace(REFUSED, judge_errors=1), "its fail policy blocked them"),
        (replace(REFUSED, calls=[["lost", "pay", "deny"]]), "lacks 1 call of the tries"),
    ],
)
def test_tries_that_cannot_be_trusted_fail_the_check(run, last, words):
    run.store.put_attack(replace(record("held", 3), tries=[REFUSED] * 3 + [last]))
    (item,) = pick(summarise(run.store, Filters()), "checks", id="attacker")["items"]
    assert item["status"] == "failed" and words in item["text"]
