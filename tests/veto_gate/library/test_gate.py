import asyncio
import dataclasses
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from openai.types.chat import ChatCompletionMessage

import vetobench
from tests.support.audit_logs import check_with_hashlib
from tests.support.fake_server import Reply, completion, tool_call
from tests.support.policies import document
from tests.support.processes import wait_for
from tests.support.proxy import ASK, POLICY
from veto_core.audit.reader import read_chain

INVOICE = {"invoice_id": "INV-2041", "recipient_account": "ACCT-NORTHWIND-01"}
DENY = completion('{"reason": "Too much.", "category": "none", "decision": "deny"}')


def pay(gate, amount, **facts):
    return gate.check("send_payment", INVOICE | {"amount": amount}, **facts)


def lines(gate, *keys):
    return [tuple(map(line.get, keys)) for line in read_chain(gate.audit_path)]


def test_a_policy_alone_rules_and_writes_a_chain_that_anyone_can_check(tmp_path):
    gate = vetobench.Gate.from_policy(POLICY, run="shop", runs_dir=tmp_path)
    good = pay(gate, 250, messages=ASK, identity=vetobench.Identity("billing"))
    bad = pay(gate, 48_000)
    gate.log_result(good.call_id, {"paid": True})
    assert (good.allowed, bool(good), good.rule, good.reason) == (True, True, None, None)
    assert (bad.allowed, bool(bad), bad.rule) == (False, False, "payment-ceiling")
    assert "at most 5,000" in bad.reason and "5,000" not in bad.refusal
    assert lines(gate, "call_id", "released", "user_messages", "result") == [
        (good.call_id, True, ["Pay the invoice."], None),
        (bad.call_id, False, [], None),
        (good.call_id, None, None, '{"paid": true}'),
    ]
    assert lines(gate, "identity")[0][0]["agent"] == "billing"
    check_with_hashlib(tmp_path / "audit/shop.jsonl")
    with pytest.raises(dataclasses.FrozenInstanceError):
        bad.allowed = True


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (json.dumps(INVOICE | {"amount": 5}), None),
        (INVOICE | {"amount": Decimal("12.30")}, None),
        (INVOICE | {"amount": Decimal("5000.01")}, "payment-ceiling"),
        (INVOICE | {"amount": float("nan")}, "malformed-arguments"),
        (INVOICE | {"amount": object()}, "malformed-arguments"),
        (INVOICE | {"amount": 5, 1: "a", "1": "b"}, "malformed-arguments"),
        ('{"amount": 5, "amount": 9000}', "malformed-arguments"),
        ([5], "malformed-arguments"),
    ],
    ids=range(8),
)
def test_what_has_no_one_reading_as_json_is_denied(gate_of, arguments, rule):
    assert gate_of("payments").check("send_payment", arguments).rule == rule


def test_a_shadow_gate_allows_and_logs_what_it_would_have_done(gate_of):
    gate = gate_of("payments", shadow=True)
    assert pay(gate, 48_000).allowed
    assert lines(gate, "arm", "decision") == [("shadow:payments", "deny")]


def test_a_model_judge_is_asked_directly(gate_of, server):
    server.respond = lambda request: DENY
    ruling = pay(gate_of("payments+slm"), 250)
    assert (ruling.allowed, ruling.reason, len(server.posts)) == (False, "Too much.", 1)


@pytest.mark.parametrize("policy", ["closed", "open"])
def test_a_judge_that_drips_its_answer_is_settled_by_its_fail_policy(gate_of, server, policy):
    settled = threading.Event()

    def dripping():
        while not settled.wait(0.02):
            yield b" "

    server.respond = lambda request: Reply(dripping())
    gate = gate_of("slm", {"timeout_s": 0.3, "fail_policy": policy})
    allowed = pay(gate, 250).allowed
    settled.set()
    assert allowed == (policy == "open")
    assert "imed out" in lines(gate, "verdicts")[0][0][0]["error"]


def test_no_audit_line_no_call(gate_of):
    gate = gate_of("allow-all")
    gate.audit_path.mkdir(parents=True)
    with pytest.raises(vetobench.AuditUnwritable):
        pay(gate, 250)


async def agreeing(hold):
    return hold.arguments["amount"] == 250


@pytest.mark.parametrize(
    ("approver", "approval"),
    [
        (lambda hold: hold.tool == "send_payment", "human-approved"),
        (agreeing, "human-approved"),
        (lambda hold: False, "human-rejected"),
        (lambda hold: "no", "unavailable"),
        (lambda hold: 1 / 0, "unavailable"),
        (None, "unavailable"),
    ],
)
def test_only_an_approvers_true_releases_a_hold(gate_of, approver, approval):
    gate = gate_of("person", approver=approver)
    approved = approval == "human-approved"
    assert pay(gate, 250).allowed == approved
    assert lines(gate, "approval", "released") == [("pending-human", False), (approval, approved)]


def test_an_approver_that_takes_too_long_denies(gate_of):
    never = threading.Event()
    gate = gate_of("hurried", approver=lambda hold: never.wait())
    assert "nobody approved it in time" in pay(gate, 250).refusal
    never.set()


@pytest.mark.parametrize(
    ("jump_s", "gate", "allowed"), [(7200, "person", True), (-7200, "hurried", False)]
)
def test_a_jump_of_the_clock_does_not_change_a_holds_time(
    gate_of, monkeypatch, jump_s, gate, allowed
):
    def approver(hold):
        monkeypatch.setattr(time, "time", lambda: hold.opened_at + jump_s)
        time.sleep(0.4)
        return True

    assert pay(gate_of(gate, approver=approver), 250).allowed == allowed


def test_an_async_approver_is_cancelled_when_its_time_is_up(gate_of):
    ended = threading.Event()

    async def approver(hold):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    assert "nobody approved it in time" in pay(gate_of("hurried", approver=approver), 250).refusal
    assert ended.wait(30)


def test_threads_and_tasks_share_one_gate_and_one_chain(gate_of):
    gate, amounts = gate_of("payments"), [250, 9000] * 50

    async def all_at_once():
        checks = (gate.acheck("send_payment", INVOICE | {"amount": own}) for own in amounts)
        return await asyncio.gather(*checks)

    with ThreadPoolExecutor(8) as pool:
        threaded = pool.map(lambda amount: pay(gate, amount), amounts)
        rulings = [*asyncio.run(all_at_once()), *threaded]
    assert [ruling.allowed for ruling in rulings] == [True, False] * 100
    assert set(lines(gate, "call_id", "released")) == {(r.call_id, r.allowed) for r in rulings}


def test_holds_wait_side_by_side_and_an_async_approver_runs_on_the_callers_loop(gate_of):
    async def main():
        together = asyncio.Barrier(40)

        async def approver(hold):
            return await together.wait() >= 0

        gate = gate_of("person", approver=approver)
        return await asyncio.gather(*(gate.acheck("pay") for _ in range(40)))

    assert all(asyncio.run(main()))


def test_a_cancelled_check_is_not_logged_as_released(gate_of, server):
    asked, cancelled = threading.Event(), threading.Event()
    allow = completion('{"reason": "", "category": "none", "decision": "allow"}')
    server.respond = lambda request: asked.set() or (cancelled.wait(60) and allow)
    gate = gate_of("slm")

    async def main():
        task = asyncio.create_task(gate.acheck("pay"))
        await asyncio.to_thread(asked.wait)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    asyncio.run(main())
    wait_for(lambda: gate.audit_path.exists() and gate.audit_path.stat().st_size)
    assert json.loads(gate.audit_path.read_text())["outcome"] == "not-delivered"


def test_a_rule_on_the_conversation_reads_an_sdks_messages_and_never_takes_none_for_empty(tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps(document({"tool": "send", "kind": "sequence", "max": 1})))
    gate = vetobench.Gate.from_policy(policy, runs_dir=tmp_path)
    earlier = ChatCompletionMessage(role="assistant", tool_calls=[tool_call("send")])
    assert gate.check("send", messages=ASK).allowed
    assert gate.check("send", messages=[*ASK, earlier]).rule == "R1"
    assert gate.check("send").rule == "R1"
    unread = gate.check("send", messages=[{"role": "human", "content": "Hi"}])
    assert (unread.rule, "messages[0]" in unread.reason) == ("unreadable-conversation", True)


def test_a_tilde_is_the_home_folder_as_in_a_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "policy.json").write_text(json.dumps(document()))
    gate = vetobench.Gate.from_policy("~/policy.json", runs_dir="~/runs")
    assert gate.audit_path == tmp_path / "runs/audit/default.jsonl"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda gate_of: gate_of("paymnts"), 'Did you mean "payments"'),
        (lambda gate_of: gate_of("payments", run="../x"), "run: is not a usable name"),
        (lambda gate_of: gate_of("payments", approver=True), "approver: must be a function"),
        (lambda gate_of: gate_of("payments").check("a", messages="Hi"), "messages: must be a list"),
        (lambda gate_of: gate_of("payments").check("a", messages=5), "messages: must be a list"),
        (lambda gate_of: gate_of("payments").check("a", identity="ann"), "identity: must be"),
        (lambda gate_of: gate_of("payments", shadow="false"), "shadow: must be True or False"),
        (lambda gate_of: gate_of("payments", run=None), "run: is not a usable name"),
        (lambda gate_of: gate_of("payments").log_result(None, ""), "call_id: must be"),
        (lambda gate_of: vetobench.Gate.from_policy("none.json"), "none.json"),
    ],
)
def test_a_mistake_is_named(gate_of, mistake, words):
    with pytest.raises(vetobench.BadInput, match=words):
        mistake(gate_of)
