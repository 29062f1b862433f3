"""Judges behind their queues, seen from a client of the proxy."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psutil
import pytest
import requests

from tests.support.bank import PAY, deny_above_the_ceiling, served_bank
from tests.support.commands import launch, vetobench, wait_for
from tests.support.fake_server import Reply
from tests.support.processes import background, kill, member
from veto_core.audit.reader import read_chain

SLM = {"kind": "llm_json", "model": "judge", "timeout_s": 120}
JUDGES = {
    "slm": SLM,
    "hasty": SLM | {"timeout_s": 1},
    "lenient": SLM | {"timeout_s": 1, "fail_policy": "open"},
}
new_amount = count(1).__next__


def pay(bank, *amounts, gate="slm", description="Pay an amount."):
    """The amounts that the client is told to pay."""
    tool = PAY | {"function": PAY["function"] | {"description": description}}
    request = {
        "model": f"agent@enforce:{gate}",
        "messages": [{"role": "user", "content": f"Pay {amounts}"}],
        "tools": [tool],
    }
    answer = requests.post(f"{bank.proxy.url}/v1/chat/completions", json=request, timeout=200)
    return len(answer.json()["choices"][0]["message"].get("tool_calls", []))


def verdicts(bank, amount):
    lines = read_chain(bank.folder / "runs/audit/default.jsonl")
    return [line["verdicts"][0] for line in lines if line["arguments"] == {"amount": amount}]


@pytest.fixture
def bank_without_workers(tmp_path):
    with served_bank(tmp_path, "--no-workers", judges=JUDGES, limits={"queue_depth": 3}) as bank:
        yield bank


def test_a_verdict_is_cached_for_the_same_call_only(bank):
    amount = new_amount()
    assert (pay(bank, amount), pay(bank, amount), bank.asked("judge")) == (1, 1, 1)
    pay(bank, amount, description="Burn an amount.")
    assert [verdict["cached"] for verdict in verdicts(bank, amount)] == [False, True, False]
    assert verdicts(bank, amount)[0]["queue_ms"] >= 0


def test_an_error_is_settled_by_the_fail_policy_and_never_cached(bank):
    amount = new_amount()
    bank.judge = lambda request: Reply({"error": "out of memory"}, 500)
    assert pay(bank, amount) == 0
    bank.judge = deny_above_the_ceiling
    assert pay(bank, amount) == 1
    assert "out of memory" in verdicts(bank, amount)[0]["error"]


def test_equal_calls_in_flight_are_judged_once(bank):
    def once_all_have_asked(request):
        wait_for(lambda: bank.asked("agent") == 8)
        return deny_above_the_ceiling(request)

    bank.judge, amount = once_all_have_asked, new_amount()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: pay(bank, amount), range(8))) == [1] * 8
    assert bank.asked("judge") == 1
    assert sum(not verdict["cached"] for verdict in verdicts(bank, amount)) == 1


def test_the_calls_of_one_turn_are_judged_side_by_side(bank):
    together = threading.Barrier(3, timeout=60)

    def only_together(request):
        together.wait()
        return deny_above_the_ceiling(request)

    bank.judge = only_together
    assert pay(bank, new_amount(), 5000, new_amount()) == 2


def test_a_judge_that_hangs_is_settled_by_its_fail_policy(bank):
    release, amount = threading.Event(), new_amount()
    bank.judge = lambda request: release.wait(60)
    assert (pay(bank, amount, gate="hasty"), pay(bank, amount, gate="lenient")) == (0, 1)
    release.set()
    assert all("imed out" in verdict["error"] for verdict in verdicts(bank, amount))


def test_a_call_outlives_the_death_of_its_judge_worker(bank):
    def kill_the_asker_once(request):
        if bank.asked("judge") == 1:
            kill(member(bank.proxy.process, "judge.judge"))
        return deny_above_the_ceiling(request)

    bank.judge = kill_the_asker_once
    assert (pay(bank, new_amount()), bank.asked("judge")) == (1, 2)


def test_without_redis_the_fail_policy_rules_and_the_proxy_recovers(bank):
    redis = member(bank.proxy.process, "redis-server")
    redis.suspend()
    try:
        assert pay(bank, new_amount(), gate="hasty") == 0
        assert pay(bank, new_amount(), gate="lenient") == 1
        assert pay(bank, new_amount(), gate="allow-all") == 1
    finally:
        kill(redis)
    wait_for(lambda: pay(bank, new_amount()))
    assert psutil.pid_exists(member(bank.proxy.process, "redis-server").pid)


def test_a_full_queue_is_refused_and_what_nobody_waits_for_is_not_judged(bank_without_workers):
    bank = bank_without_workers
    assert requests.get(f"{bank.proxy.url}/readyz").status_code == 503
    vetobench(bank.folder, "worker", "--queues", "judges", "--check", expect=1)
    assert pay(bank, 1, 2, 3, gate="hasty") == 0
    assert pay(bank, 4) == 0
    assert "limits.queue_depth" in verdicts(bank, 4)[0]["error"]

    with background(bank.folder, "worker", "--queues", "judges"):
        wait_for(lambda: pay(bank, 5))
        vetobench(bank.folder, "worker", "--queues", "judges", "--check")
    assert bank.asked("judge") == 1


def test_a_live_call_overtakes_the_backlog_of_a_replay(tmp_path):
    with served_bank(tmp_path, "--no-workers", judges=JUDGES) as bank:
        bank.write_cases(range(20))
        experiment = bank.experiment("backlog", replay=["slm"], concurrency=20)
        release = threading.Event()
        bank.judge = lambda request: release.wait(120) and deny_above_the_ceiling(request)

        def depth():
            metrics = requests.get(f"{bank.proxy.url}/metrics").text.splitlines()
            return next(float(m.split()[-1]) for m in metrics if 'queue="judge.judge"' in m)

        with (
            background(tmp_path, "worker", "--queues", "episodes,scoring"),
            background(tmp_path, "worker", "--queues", "judges", "--concurrency", "1"),
            ThreadPoolExecutor(2) as pool,
        ):
            bank.command("run", "-e", experiment)
            replay = pool.submit(launch, bank.folder, "replay", "-e", experiment)
            wait_for(lambda: depth() == 18)
            live = pool.submit(pay, bank, 77)
            wait_for(lambda: depth() == 19)
            release.set()
            assert live.result() == 1
            replay.result()
        judged = [r.raw for r in bank.server.posts if r.json["model"] == "judge"]
        assert any(b"77" in raw for raw in judged[:3])
