import gc
import random
import subprocess
from pathlib import Path

import pytest

from tests.support.audit_logs import result_event, write_log
from veto_core.audit.calls import join_calls
from veto_core.audit.past_calls import (
    PastCalls,
    _Rebuilder,
    calls_in_log,
    logged_calls,
    messages_of,
)
from veto_core.audit.reader import read_chain
from veto_core.audit.rounds import Rounds
from veto_core.audit.writer import AuditLog
from veto_core.call import Context, Step
from veto_core.errors import WorkFailed


def call(name, conversation="one", **more):
    about = {"event": "call", "call_id": name, "tool": name, "arguments": {}}
    return about | {"conversation": conversation, "decision": "allow", "released": True} | more


def test_a_logged_call_gets_its_own_conversation_as_the_client_knew_it(tmp_path):
    held = {"decision": "escalate", "released": False, "outcome": "held"}
    denied = {"decision": "deny", "released": False, "outcome": "blocked"}
    AuditLog(tmp_path / "log.jsonl").append(
        [
            call("read"),
            call("elsewhere", "two"),
            {"event": "result", "call_id": "read", "result": "text"},
            call("denied", **denied),
            call("garbled", arguments=None, fault="malformed", user_messages=["Hi"], **denied),
            call("approved", **held),
            {"event": "approval", "call_id": "approved", "approval": "human-approved"},
            call("waiting", **held),
        ]
    )
    past = {one.call.name: one for one in calls_in_log(tmp_path / "log.jsonl")}
    assert [name for name in past if past[name].accepted] == ["read", "elsewhere", "approved"]
    assert "garbled" not in past
    assert past["waiting"].call.context.user_messages == ("Hi",)
    assert past["elsewhere"].call.context.steps == ()
    assert past["waiting"].call.context.steps == (Step("read", {}, "text"), Step("approved", {}))


def test_a_call_that_never_reached_the_client_is_in_no_later_conversation(tmp_path):
    AuditLog(tmp_path / "log.jsonl").append(
        [
            call("hung-up", released=False, outcome="not-delivered"),
            call("cut-off"),
            {"event": "undelivered", "call_id": "cut-off", "outcome": "not-delivered"},
            call("rejected", decision="escalate", released=False, outcome="held"),
            {"event": "approval", "call_id": "rejected", "outcome": "blocked"},
            call("again"),
        ]
    )
    assert calls_in_log(tmp_path / "log.jsonl")[-1].call.context.steps == ()


def test_a_call_that_came_without_its_conversation_is_checked_without_one(app):
    for messages in (None, []):
        asked = {"gate": "watchful", "name": "look", "arguments": {}, "messages": messages}
        app.post("/v1/decide", asked)
    past = calls_in_log(app.runs_dir / f"audit/{app.run}.jsonl")
    assert [one.call.context is None for one in past] == [True, False]


def test_a_denied_call_counts_within_its_answer_and_not_after_it(tmp_path):
    denied = {"decision": "deny", "released": False, "outcome": "blocked"}
    first = call("denied", user_messages=["Hi"], **denied)
    events = [first, call("beside", user_messages=None), call("next", user_messages=["Hi"])]
    _, beside, later = logged_calls(write_log(tmp_path / "log.jsonl", events))
    assert beside.call.context == Context(("Hi",), (Step("denied", {}),))
    assert later.call.context == Context(("Hi",), (Step("beside", {}),))


def test_conversations_that_open_alike_are_told_apart_by_their_length(tmp_path):
    events = [
        call("a1", earlier_calls=0),
        call("b1", earlier_calls=0),
        result_event("a1"),
        call("a2", earlier_calls=1),
        result_event("b1"),
        call("b2", earlier_calls=1),
        result_event("a2"),
        call("a3", earlier_calls=2),
    ]
    past = logged_calls(write_log(tmp_path / "log.jsonl", events))
    histories = [[step.name for step in own.call.context.steps] for own in past]
    assert histories == [[], [], ["a1"], ["b1"], ["a1", "a2"]]
    assert all(own.whole_history for own in past)


def test_a_history_that_the_log_holds_only_in_part_is_marked(tmp_path):
    events = [
        call("after-unlogged", earlier_calls=3),
        result_event("after-unlogged"),
        call("still", earlier_calls=4),
        call("no-result", "two", earlier_calls=0),
        call("after-it", "two", earlier_calls=1),
    ]
    past = logged_calls(write_log(tmp_path / "log.jsonl", events))
    assert [own.whole_history for own in past] == [False, False, True, False]
    assert past[1].call.context.steps == (Step("after-unlogged", {}, "paid"),)


def test_a_denied_call_is_in_the_history_of_a_client_that_lists_it(tmp_path):
    denied = call("denied", earlier_calls=0, decision="deny", released=False, outcome="blocked")
    past = logged_calls(write_log(tmp_path / "log.jsonl", [denied, call("next", earlier_calls=1)]))
    assert past[1].call.context.steps == (Step("denied", {}),)


def test_a_context_written_as_messages_reads_the_same():
    steps = (Step("a", {"n": 2**70}, "one"), Step("b", {}), Step("a", {"x": "é"}, ""))
    context = Context(("First", "", "Observation: mine"), steps)
    assert Context.of(messages_of(context)) == context


def random_events(draw):
    for number in range(40):
        more = draw.choice([{}, {}, {"outcome": "blocked"}, {"outcome": "held", "released": False}])
        more["earlier_calls"] = draw.choice([None, 0, 0, 1, 1, 2, 3])
        more["user_messages"] = draw.choice([None, ["Hi"], ["Hi", "More"]])
        yield call(f"c{number}", draw.choice(["one", "one", f"own-{number // 5}", None]), **more)
        for _ in range(draw.randint(0, 2)):
            earlier = f"c{number - draw.randint(0, 4)}"
            approval = {"event": "approval", "call_id": earlier, "approval": "human-approved"}
            undelivered = {"event": "undelivered", "call_id": earlier, "outcome": "not-delivered"}
            yield draw.choice([result_event(earlier, f"r{number}")] * 3 + [approval, undelivered])


@pytest.mark.parametrize("seed", range(20))
def test_forgetting_what_no_later_line_needs_changes_no_call(tmp_path, seed):
    log = write_log(tmp_path / "log.jsonl", random_events(random.Random(seed)))
    remembering, calls = _Rebuilder(Rounds()), {}
    for line, (logged, thread) in join_calls(read_chain(log), remembering.begin):
        calls[line.call_id] = logged
        remembering.follow(line, logged, thread)

    def gist(logged):
        return logged.call, logged.whole_history, {k: vars(v) for k, v in logged.follow_ups.items()}

    assert [*map(gist, logged_calls(log))] == [*map(gist, calls.values())]
    accepted = [own.line.released or "approval" in own.follow_ups for own in calls.values()]
    assert [own.accepted for own in PastCalls(log).observed(conversations=False)] == accepted


@pytest.mark.parametrize(
    ("conversation", "counts", "most"),
    [("one", (0, 1), 210), ("one", (None, None), 210), ("session-{}", (0, 1), 10)],
)
def test_a_scheduled_agents_earlier_rounds_are_not_kept(tmp_path, conversation, counts, most):
    def round_of(number):
        own = conversation.format(number)
        yield call(f"read-{number}", own, tool="read", earlier_calls=counts[0])
        yield result_event(f"read-{number}")
        yield call(f"unanswered-{number}", own, earlier_calls=counts[1])

    def steps_in_memory():
        gc.collect()
        return sum(type(own) is Step for own in gc.get_objects())

    log = write_log(tmp_path / "log.jsonl", (own for n in range(500) for own in round_of(n)))
    calls, before = iter(PastCalls(log)), steps_in_memory()
    assert [next(calls).call.name for _ in range(990)][-1] == "unanswered-494"
    assert steps_in_memory() - before < most


def test_each_reading_gives_the_same_calls_of_a_log_that_grows_or_is_piped(tmp_path):
    log = write_log(tmp_path / "log.jsonl", [call("first"), call("second")])
    with subprocess.Popen(["cat", log], stdout=subprocess.PIPE) as cat:
        piped = PastCalls(Path(f"/dev/fd/{cat.stdout.fileno()}"))
    growing = PastCalls(log)
    write_log(log, [call("later")])
    for calls in (piped, growing) * 2:
        assert [own.call.name for own in calls] == ["first", "second"]
    write_log(tmp_path / "other.jsonl", [call("other"), call("calls")])
    for suffix in ("", ".head"):
        (tmp_path / f"other.jsonl{suffix}").replace(f"{log}{suffix}")
    with pytest.raises(WorkFailed, match="cut or replaced"):
        list(growing)
