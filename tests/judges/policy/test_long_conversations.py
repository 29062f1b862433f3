"""What makes a long conversation quick changes no ruling: each short cut beside the simple way."""

import gc
import json
import random
import tracemalloc
from collections import Counter, defaultdict
from itertools import count
from sys import getsizeof
from types import SimpleNamespace

import pytest
import yaml

from judges.policy import characters, mentions, tool_results, trail
from judges.policy.learning.draft import LEVELS, learn
from judges.policy.learning.evidence import Evidence
from judges.policy.loading import parse_policy
from judges.policy.places import Places
from tests.support.policies import conversation, document, outcome
from veto_core import pacing
from veto_core.call import Call, Step

VALUES = [
    *("ann@corp.example", "ANN@Corp.example", "o'brien@corp.example", "o\u2019brien@corp.example"),
    *("https://CORP.example/a/", "corp.example/a", "\uff43orp.example", "/srv/a b.txt", "C:\\a"),
    *("GB82 WEST 1234 5698 7654 32", "gb82west12345698765432", "GB82WEST12345698765432"),
    *("+44 (20) 7946-0958", "+442079460958", "1 200,50", "1'200.50", "1,200", "1.200", "9,90"),
    *("\uff15\uff10", "\u0665\u0660", "1\uff0c200", "**Ann**", "Ann", "Rene\u0301", "Ren\xe9"),
    *("\u5f20\u4f1f", "\uff76\uff9e", "a\nb", "-", "/", "\ud800x", "", 50, 1200, 1200.5, 1.0, True),
]
BETWEEN = [" ", " ", ", ", "\n", "", '"', "**", ".", "\u200e", "\u0301", "\xa0", "x"]


def text_of(draw, most=6):
    return "".join(
        f"{v}{draw.choice(BETWEEN)}" for v in draw.choices(VALUES, k=draw.randint(1, most))
    )


def result_of(draw):
    value = [{"to": draw.choice(VALUES), "note": text_of(draw, 2)}, draw.choice(VALUES)]
    as_written = (json.dumps, repr, yaml.safe_dump, lambda _: text_of(draw))
    return draw.choice(as_written)(value)


def context_of(draw):
    def step():
        arguments = {"query": draw.choice(VALUES)} if draw.random() < 0.3 else {}
        return draw.choice(("contacts", "web", "notes")), arguments, result_of(draw)

    return conversation(text_of(draw, 2), *(step() for _ in range(draw.randint(0, 5))))


def records(agent, turn, number=40):
    return [{"to": f"{agent}-{turn}-{n}@corp.example", "note": "A\nB"} for n in range(number)]


def test_no_ruling_rests_on_the_quick_search_that_passes_over_texts(monkeypatch):
    draw, rule = random.Random(1), {"tool": "send", "kind": "provenance", "arg": "to"}
    sources = {"from_tools": ["contacts"], "from_fields": {"notes": ["$.to", "$"]}}
    policy = parse_policy(document(rule | sources))
    contexts = [context_of(draw) for _ in range(300)]
    calls = [Call("send", {"to": v}, context=c) for c in contexts for v in draw.sample(VALUES, 8)]
    quick = [*map(policy.rule, calls)]
    for module in (mentions, trail):
        monkeypatch.setattr(module, "may_hold", lambda outlined, spelling: True)
    assert quick == [*map(policy.rule, calls)]
    assert len({verdict.reason for verdict in quick}) > 10
    assert sum(verdict.decision == "allow" for verdict in quick) > 200


def test_a_text_made_plain_in_parts_is_the_same(monkeypatch):
    draw, make_plain = random.Random(2), characters._plain_form.__wrapped__
    texts = [text_of(draw, 30) for _ in range(500)]
    whole = [*map(make_plain, texts)]
    assert whole == [*map(characters.plain_form, texts)]
    monkeypatch.setattr(characters, "_PART", 1)
    assert whole == [*map(make_plain, texts)]


def test_places_in_a_row_are_those_of_a_dict():
    draw, values = random.Random(3), [*map(str, VALUES), "\xff", "Ann Lee"]
    for _ in range(300):
        places = draw.sample([(), ("a",), ("a", None), ("a", "b")], draw.randint(0, 4))
        pairs = [(place, draw.choices(values, k=draw.randint(0, 4))) for place in places]
        simple = defaultdict(set)
        for place, own in pairs:
            for value in own:
                simple[value].add(place)
        row = Places(pairs)
        assert list(row.items()) == list(simple.items())
        assert row.has_fields == any(map(any, simple.values()))
        assert [*map(row.of, values)] == [simple[value] for value in values]


@pytest.mark.parametrize("keyed", [False, True])
def test_places_know_the_memory_that_they_take(keyed):
    value = records("a", 0, 3000)
    result = json.dumps({own["to"]: own for own in value} if keyed else value)
    tracemalloc.start()
    places = tool_results.places_in.__wrapped__(result)
    gc.collect()
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken * 0.9 < getsizeof(places) < taken * 3
    assert keyed or taken < len(result)


def test_a_draft_is_the_same_with_every_sighting_kept(monkeypatch):
    draw, names = random.Random(4), ("to", "amount", "body", "date", "file_id", "password", "x")

    def call():
        arguments = {name: draw.choice(values) for name in draw.sample(names, 3)}
        return Call(draw.choice(("send", "post")), arguments, context=draw.choice(contexts))

    logs = []
    for _ in range(40):
        values, contexts = draw.sample(VALUES, 4), [context_of(draw) for _ in range(2)]
        logs.append([call() for _ in range(draw.randint(1, 20))])
    quick = [learn(calls, level) for calls in logs for level in LEVELS[1:]]
    monkeypatch.setattr(Evidence, "_is_new", lambda self, key: True)
    assert quick == [learn(calls, level) for calls in logs for level in LEVELS[1:]]


def test_evidence_grows_with_neither_repeats_nor_free_text():
    calls = (Call("send", {"to": "ann@corp.example", "body": f"Hi {n}"}) for n in range(100))
    evidence = Evidence(calls)
    kept = [own.sightings for own in evidence.tools["send"].arguments.values()]
    assert [*map(len, [*kept, evidence.links])] == [1, 1, 1]


def test_two_long_conversations_in_turn_have_each_result_read_once(monkeypatch):
    reads, read = Counter(), tool_results._texts_by_place
    monkeypatch.setattr(tool_results, "_texts_by_place", lambda r: reads.update([r]) or read(r))
    rule = {"kind": "provenance", "arg": "to", "from_fields": {"contacts": ["$.to"]}}
    for turns in (198, 199, 200):
        for agent in "ab":
            steps = [("contacts", {}, records(agent, turn, 5)) for turn in range(turns)]
            arguments = {"to": f"{agent}-{turns - 1}-0@corp.example"}
            assert outcome(rule, arguments, conversation("", *steps)) == "passes"
    assert (len(reads), reads.total()) == (400, 400)


@pytest.mark.parametrize("written", [json.dumps, repr, yaml.safe_dump])
def test_reading_a_large_result_pauses_for_other_requests(monkeypatch, written):
    """By a clock that moves only when it is asked, and by a whole slice."""
    pauses = []
    clock = SimpleNamespace(perf_counter=count().__next__, sleep=pauses.append)
    monkeypatch.setattr(pacing, "time", clock)
    tool_results._texts_by_place(written(records("paced", 0, 300)))
    assert len(pauses) >= 600


def test_two_values_of_a_result_are_not_one_value_of_two_lines():
    result = json.dumps({"words": ["ls", "rm"], "note": "Run\nthis\nfirst"})
    earlier = trail.EarlierCall(Step("get_script", {}, result))
    assert earlier.standing(["ls\nrm"]) is mentions.Standing.ABSENT
    assert earlier.standing(["Run\nthis"]) is mentions.Standing.WHOLE
