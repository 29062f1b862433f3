import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import redis
import requests

from tests.support.commands import vetobench, wait_for
from tests.support.fake_server import completion, tool_call
from tests.support.proxy import (
    ASK,
    TOKENS,
    body_of,
    chunk,
    error_of,
    fragment,
    payment,
    streamed,
)
from veto_worker import holds as holds_module
from veto_worker.broker import Broker
from veto_worker.holds import Holds


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


def waiting(proxy, count=1):
    return wait_for(lambda: len(holds := proxy.holds()) == count and holds)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("approved", "approval"), [(True, "approved"), (False, "rejected")])
def test_a_held_call_waits_for_a_named_person(proxy, pool, approved, approval, stream):
    call = payment(5)
    proxy.answers(
        streamed(fragment(call), chunk(finish="stop")) if stream else completion("", [call])
    )
    answer = pool.submit(proxy.chat, "m@enforce:person+payments", stream=stream)
    (hold,) = waiting(proxy)
    assert (hold["tool"], hold["arguments"]["amount"], hold["rule"]) == (
        "send_payment",
        5,
        "person",
    )
    (event,) = proxy.events()
    assert (event["approval"], event["outcome"], event["released"]) == (
        "pending-human",
        "held",
        False,
    )
    assert body_of(proxy.settle(hold["id"], approved))["approval"] == f"human-{approval}"
    assert ("INV-2041" in answer.result().text) == approved
    (ruling,) = proxy.events("approval")
    assert (ruling["call_id"], ruling["approver"]) == (event["call_id"], "Ada")
    assert (ruling["approval"], ruling["released"]) == (f"human-{approval}", approved)
    assert proxy.holds() == []


def test_of_rulings_at_once_only_one_counts(proxy, pool):
    proxy.answers(completion(None, [payment(5)]))
    answer = pool.submit(proxy.choice, "m@enforce:person")
    (hold,) = waiting(proxy)
    rulings = list(pool.map(lambda n: proxy.settle(hold["id"], n % 2 == 0, f"p{n}"), range(6)))
    assert sorted(ruling.status_code for ruling in rulings) == [200, *[409] * 5]
    winner = next(body_of(ruling) for ruling in rulings if ruling.ok)
    assert ("tool_calls" in answer.result()["message"]) == winner["approved"]
    assert [event["approver"] for event in proxy.events("approval")] == [winner["approver"]]


def test_a_turns_holds_wait_side_by_side_up_to_the_limit(proxy, pool):
    proxy.answers(completion(None, [payment(n, f"call_{n}") for n in (1, 2, 3, 4)]))
    answer = pool.submit(proxy.choice, "m@enforce:person")
    for hold in reversed(waiting(proxy, 3)):
        proxy.settle(hold["id"], hold["arguments"]["amount"] != 2)
    assert [call["id"] for call in answer.result()["message"]["tool_calls"]] == ["call_1", "call_3"]
    assert "limits.open_holds" in proxy.events("approval")[0]["reason"]


def test_no_answer_in_time_is_a_deny(proxy):
    proxy.answers(completion(None, [payment(5)]))
    assert "nobody approved it in time" in proxy.choice("m@enforce:hurried")["message"]["content"]
    (ending,) = proxy.events("approval")
    assert (ending["approval"], ending["outcome"]) == ("timed-out", "blocked")
    assert "timed-out" in error_of(proxy.settle(ending["call_id"], True), 409)["message"]


def test_nobody_is_asked_about_a_call_that_a_later_layer_denies(proxy):
    proxy.answers(completion(None, [payment(9000)]))
    assert "payment-ceiling" in proxy.choice("m@enforce:person+payments")["message"]["content"]
    assert proxy.events("approval") == []


def test_a_hold_is_withdrawn_when_its_client_hangs_up(proxy):
    proxy.answers(completion(None, [payment(5)]))
    with pytest.raises(requests.Timeout):
        proxy.post(
            "/v1/chat/completions", {"model": "m@enforce:person", "messages": ASK}, timeout=0.5
        )
    (ending,) = wait_for(lambda: proxy.events("approval"))
    assert (ending["reason"], ending["released"]) == ("The client hung up.", False)
    assert proxy.holds() == []


def test_a_hold_outlives_an_emptied_redis(proxy, stack, pool):
    proxy.answers(completion(None, [payment(5)]))
    answer = pool.submit(proxy.choice, "m@enforce:person")
    waiting(proxy)
    card = json.loads(next(stack.folder.glob("runs/.stack/*/proxy.json")).read_text())
    with redis.Redis.from_url(card["redis_url"]) as private:
        private.delete(*private.keys("veto:hold*"))
    proxy.settle(waiting(proxy)[0]["id"], True)
    assert answer.result()["message"]["tool_calls"] == [payment(5)]


@pytest.mark.parametrize("jump_s", [7200, -7200])
def test_a_jump_of_the_clock_neither_ends_a_hold_nor_prolongs_it(stack, pool, monkeypatch, jump_s):
    card = json.loads(next(stack.folder.glob("runs/.stack/*/proxy.json")).read_text())
    broker, ahead = Broker(f"{card['redis_url']}?db=1"), {"wall": 0, "steady": 0}
    clock = SimpleNamespace(
        time=lambda: time.time() + ahead["wall"],
        monotonic=lambda: time.monotonic() + ahead["steady"],
        sleep=time.sleep,
    )
    monkeypatch.setattr(holds_module, "time", clock)
    holds, now = Holds(broker, 2), time.time()
    held = [{"id": name, "opened_at": now, "expires_at": now + 600} for name in ("a", "b")]
    endings = holds.wait(held, lambda: None)
    first = pool.submit(next, endings)
    wait_for(lambda: holds.count() == 2)
    ahead["wall"] = jump_s
    wait_for(lambda: all(400 < h["expires_at"] - clock.time() < 601 for h in holds.open()))
    # Redis's own clock jumps too, so nothing may expire there.
    assert {broker.redis.ttl(key) for key in broker.redis.keys("veto:hold:*")} == {-1}
    holds.settle("a", "Ada", True)
    assert first.result()[1].approved
    ahead["steady"] = 600
    assert next(endings)[1].approval == "timed-out"
    assert broker.redis.keys("veto:hold[s:]*") == []


def test_the_holds_of_a_killed_process_do_not_use_up_the_limit(stack):
    card = json.loads(next(stack.folder.glob("runs/.stack/*/proxy.json")).read_text())
    holds = Holds(Broker(f"{card['redis_url']}?db=2"), 1, lambda hold_id: hold_id != "dead")
    dead, new = ({"id": name, "opened_at": 0, "expires_at": 0} for name in ("dead", "new"))
    with pytest.raises(ZeroDivisionError):
        next(holds.wait([dead], lambda: 1 / 0))
    assert next(holds.wait([new], lambda: None))[1].approval == "timed-out"


@pytest.mark.parametrize(("env", "reason"), [({}, "VETOBENCH_ADMIN_TOKEN"), (TOKENS, "Redis")])
def test_where_nobody_can_be_asked_the_call_is_denied_and_the_log_says_why(build, env, reason):
    app = build(env)
    app.answers(completion(None, [payment(5)]))
    assert "tool_calls" not in app.choice("m@enforce:person")["message"]
    (ending,) = app.events("approval")
    assert ending["approval"] == "unavailable"
    assert reason in ending["reason"]


@pytest.mark.parametrize(
    ("approved", "approver", "status"),
    [
        ("false", "Ada", 400),
        (1, "Ada", 400),
        (True, " ", 400),
        (True, "A\x1b", 400),
        (True, "Ada", 404),
    ],
)
def test_a_ruling_needs_a_name_a_boolean_and_a_hold(proxy, approved, approver, status):
    error_of(proxy.settle("0" * 32, approved, approver), status)


def test_the_command_lists_and_approves_and_shows_a_models_text_as_text(proxy, stack, pool):
    proxy.answers(completion(None, [tool_call("pay\x1b[2J", {"to": "\u202eé"})]))
    answer = pool.submit(proxy.choice, "m@enforce:person")
    (hold,) = waiting(proxy)
    listed = vetobench(stack.folder, "holds", env=TOKENS).text
    assert f"{hold['id']}  pay\\x1b[2J" in listed
    assert '{"to": "\\u202eé"}' in listed
    assert "VETOBENCH_ADMIN_TOKEN" in vetobench(stack.folder, "holds", expect=1).text
    vetobench(stack.folder, "holds", "approve", hold["id"][:6], "--approver", "Ada", env=TOKENS)
    assert "tool_calls" in answer.result()["message"]
    assert proxy.events("approval")[0]["approver"] == "Ada"


def test_decide_waits_for_a_person_too(proxy, pool):
    asked = {"gate": "person", "name": "pay", "arguments": {}}
    answer = pool.submit(proxy.post, "/v1/decide", asked)
    proxy.settle(waiting(proxy)[0]["id"], True)
    decided = body_of(answer.result())
    assert (decided["decision"], decided["ruling"]) == ("allow", "escalate")
    assert decided["approval"] == "human-approved"
