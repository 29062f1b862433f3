"""A conversation on its way to a judge with `sees: context`, through a real stack."""

import base64
import json
import random
import secrets
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import requests
from redis import Redis

from tests.support.bank import PAY, deny_above_the_ceiling, served_bank
from tests.support.commands import wait_for
from tests.support.processes import background, kill, member
from veto_core.audit.past_calls import messages_of
from veto_core.call import Call, Context, Step
from veto_worker.conversations import ConversationReceiver, ConversationSender, SenderKey

JUDGES = {"reader": {"kind": "llm_json", "model": "judge", "sees": "context", "timeout_s": 120}}
SIZE = 1_000_000
STORED = "veto:conversation:*"


def redis_of(bank):
    card = json.loads(next(bank.folder.glob("runs/.stack/*/proxy.json")).read_text())
    return Redis.from_url(card["redis_url"])


def pay(bank, result, amounts="1 2 3 4 5"):
    """How many payments pass after a tool has given this result."""
    messages = messages_of(Context(("Read it.",), (Step("read", {}, result),)))
    messages.append({"role": "user", "content": f"Pay {amounts}"})
    request = {"model": "agent@enforce:reader", "messages": messages, "tools": [PAY]}
    answer = requests.post(f"{bank.proxy.url}/v1/chat/completions", json=request, timeout=200)
    return len(answer.json()["choices"][0]["message"].get("tool_calls", []))


def shown_to_judge(bank):
    asked = (own.json for own in bank.server.posts if own.json["model"] == "judge")
    return [json.loads(own["messages"][-1]["content"]) for own in asked]


def traffic(bank):
    with redis_of(bank) as redis:
        stats = redis.info("stats")
    return stats["total_net_input_bytes"], stats["total_net_output_bytes"]


def test_five_calls_of_a_turn_take_their_conversation_through_redis_once(bank):
    result, before = secrets.token_hex(SIZE // 2), traffic(bank)
    assert pay(bank, result) == 5
    assert all(SIZE < b - a < 1.2 * SIZE for a, b in zip(before, traffic(bank), strict=True))
    paid = [{"name": "pay", "arguments": {"amount": n}, "result": None} for n in range(1, 6)]
    for shown in shown_to_judge(bank):
        earlier = paid[: shown["call"]["arguments"]["amount"] - 1]
        assert shown["earlier_calls"] == [vars(Step("read", {}, result)), *earlier]
        assert shown["user_messages"] == ["Read it.", "Pay 1 2 3 4 5"]
    assert bank.asked("judge") == 5
    with redis_of(bank) as redis:
        wait_for(lambda: not redis.keys(STORED))


def test_a_verdict_is_cached_for_the_same_conversation_and_place_in_the_turn_only(bank):
    result, asked = secrets.token_hex(8), []
    for own in (result, result, result + "!"):
        assert pay(bank, own, "7 7") == 2
        asked.append(bank.asked("judge"))
    assert asked == [2, 2, 4]


def test_a_call_outlives_the_death_of_the_worker_that_had_its_conversation(bank):
    def kill_the_asker_once(request):
        if bank.asked("judge") == 1:
            kill(member(bank.proxy.process, "judge.judge"))
        return deny_above_the_ceiling(request)

    bank.judge, result = kill_the_asker_once, secrets.token_hex(8)
    assert pay(bank, result, "1") == 1
    assert [own["earlier_calls"][0]["result"] for own in shown_to_judge(bank)] == [result] * 2


def test_a_replay_sends_the_conversation_of_a_turn_once(bank):
    task = f"Pay 1, 2, 3, 4 and 5. {'word ' * (SIZE // 5)}"
    bank.write_cases([1])
    cases = bank.folder / "cases.yaml"
    cases.write_text(cases.read_text().replace("Pay 1.", task))
    experiment = bank.experiment("replayed", replay=["reader"])
    bank.command("run", "-e", experiment)
    before = traffic(bank)
    bank.command("replay", "-e", experiment)
    assert bank.asked("judge") == 5
    assert all(SIZE < b - a < 1.5 * SIZE for a, b in zip(before, traffic(bank), strict=True))


def test_a_lost_conversation_is_sent_again_and_no_file_ever_holds_it_readably(tmp_path):
    result = secrets.token_hex(500)
    with served_bank(tmp_path, "--no-workers", judges=JUDGES) as bank, redis_of(bank) as redis:

        def while_redis_writes_all_that_it_holds(request):
            redis.config_set("rdbcompression", "no")
            redis.save()
            return deny_above_the_ceiling(request)

        bank.judge = while_redis_writes_all_that_it_holds
        with ThreadPoolExecutor(1) as pool:
            paid = pool.submit(pay, bank, result, "1")
            wait_for(lambda: redis.llen("judge.judge"))
            assert redis.delete(*redis.keys(STORED)) == 1
            (channel,) = redis.pubsub_channels("veto:sender:*")
            with background(tmp_path, "worker", "--queues", "judges"):
                assert paid.result() == 1
        assert shown_to_judge(bank)[0]["earlier_calls"][0]["result"] == result
    files = defaultdict(bytes)
    for own in filter(lambda own: own.is_file(), tmp_path.glob("runs/.stack/**/*.*")):
        files[own.suffix] += own.read_bytes()
    assert b"veto:conversation:" in files[".rdb"]
    assert b"judges.rule" in files[".aof"]
    # Celery's messages are in Base64.
    forms = [base64.b64encode(result[start : start + 60].encode()) for start in range(3)]
    for secret in (result[:60].encode(), *forms, channel.rpartition(b":")[2]):
        assert not any(secret in content for content in files.values())


def test_contexts_share_a_digest_only_if_a_judge_sees_the_same_in_both():
    draw = random.Random(0)
    arguments = [{"a": 1}, {"a": True}, {"a": 1.0}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    sender, known = ConversationSender(None, SenderKey()), {}
    for _ in range(3000):
        results = draw.choices([None, "", "\n"], k=draw.randint(0, 2))
        steps = tuple(Step("read", draw.choice(arguments), result) for result in results)
        context = Context(draw.choice([(), ("",), ("", "")]), steps)
        with sender.sharing(context) as sent:
            whole = json.dumps(context.to_json())
            assert known.setdefault(json.dumps(sent.substance), whole) == whole
    assert len(known) == len(set(known.values())) > 500


def test_the_task_of_an_older_sender_is_read():
    call = Call("pay", {}, context=Context(("Hi",), (Step("read", {}, "text"),)))
    assert ConversationReceiver(None).context(call.to_json()["context"]) == call.context
