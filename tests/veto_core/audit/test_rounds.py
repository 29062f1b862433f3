import pytest

from tests.support.audit_logs import call_event, result_event, write_log
from veto_core.audit.past_calls import PastCalls
from veto_core.audit.rounds import LONGEST, Doubt

MANY = LONGEST + 100


def call(number, tool, said=1, **more):
    """As the first release logged it."""
    own = {"conversation": "one", "identity": {}, "user_messages": ["Go."] * said, "arguments": {}}
    return call_event(f"c{number}", tool=tool, **own | more)


def read(folder, events):
    """How many earlier calls each call is read with, and the doubts."""
    calls = PastCalls(write_log(folder / "log.jsonl", events))
    return [len(own.call.context.steps) for own in calls], calls.doubts


def test_only_many_calls_under_one_id_are_split(tmp_path):
    few = [call(f"few-{n}", "ab"[n % 2], conversation="few") for n in range(LONGEST)]
    lengths, doubts = read(tmp_path, few + [call(n, "abc"[n % 3]) for n in range(LONGEST + 1)])
    assert lengths == [*range(LONGEST), *(n % 3 for n in range(LONGEST + 1))]
    assert doubts == {Doubt.JOINED: LONGEST - 1, Doubt.SPLIT: LONGEST}


@pytest.mark.parametrize("known", [{"identity": {"session": "s"}}, {"benchmark": "cases"}])
def test_a_session_or_an_episode_is_one_conversation_however_long(tmp_path, known):
    assert read(tmp_path, [call(n, "a", **known) for n in range(MANY)]) == ([*range(MANY)], {})


def test_rounds_that_open_with_other_arguments_are_split_between_two_of_them(tmp_path):
    lengths, _ = read(tmp_path, [call(n, "abc"[n % 3], arguments={"n": n}) for n in range(MANY)])
    assert lengths == [n % 102 for n in range(MANY)]


def test_calls_with_no_sign_of_a_start_are_still_bounded(tmp_path):
    lengths, _ = read(tmp_path, [call(n, "b" if n else "a") for n in range(MANY)])
    assert lengths == [n % LONGEST for n in range(MANY)]


def test_a_chat_goes_on_until_it_has_fewer_messages(tmp_path):
    chat = [call(n, "a", said=n // 10 + 2) if n else call(n, "a") for n in range(MANY)]
    assert read(tmp_path, [*chat, call("next", "b")])[0] == [*range(MANY), 0]


def test_a_second_try_stays_in_its_round(tmp_path):
    def round_of(n):
        return call(f"a{n}", "a"), call(f"b{n}", "b"), call(f"again{n}", "a", retry=1)

    assert read(tmp_path, [own for n in range(200) for own in round_of(n)])[0] == [0, 1, 2] * 200


def test_rounds_that_overlap_are_followed_by_their_results(tmp_path):
    def two_rounds(n):
        yield from (call(f"x{n}", "a"), call(f"y{n}", "a"))
        for own in (f"x{n}", f"y{n}"):
            yield from (result_event(f"c{own}", own), call(f"{own}-next", "b"))

    log = write_log(tmp_path / "log.jsonl", [own for n in range(150) for own in two_rounds(n)])
    results = [[step.result for step in own.call.context.steps] for own in PastCalls(log)]
    assert results[-4:] == [[], [], ["x149"], ["y149"]]
