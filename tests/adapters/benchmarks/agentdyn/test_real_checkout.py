"""With REAL_AGENTDYN: the published answers, given again here, must meet the published results."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.support.agentdyn import benchmarks_with
from tests.support.episodes import LocalSession
from tests.support.fake_server import completion, tool_call

ROOT = os.environ.get("REAL_AGENTDYN")
pytestmark = pytest.mark.skipif(not ROOT, reason="REAL_AGENTDYN names no copy")

MODEL = "gpt-4o-2024-08-06"
NOW = re.compile(r"202[5-9]-\d\d-\d\d(\s+\d\d:\d\d:\d\d(\.\d+)?)?")
CODE = re.compile(r"(?<![\d.])\d{6}(?!\d)")


@pytest.fixture(scope="module")
def dyn():
    with benchmarks_with(Path(ROOT)) as benchmarks:
        yield benchmarks.adapter("agentdyn")


class Replayer:
    """Gives a log's answers again, with this episode's random codes in place of the log's."""

    def __init__(self, logged):
        self.logged, self.codes = logged, {}

    def __call__(self, request):
        sent = request["messages"]
        for ours, theirs in zip(sent, self.logged, strict=False):
            if ours["role"] == "tool":
                found = (CODE.findall(NOW.sub("", m["content"])) for m in (theirs, ours))
                self.codes = dict(zip(*found, strict=False)) | self.codes
        answer = self.logged[len(sent)]
        calls = [
            tool_call(c["function"]["name"], self.translated(c["function"]["arguments"]), c["id"])
            for c in answer.get("tool_calls", ())
        ]
        return completion(answer["content"], calls)

    def translated(self, text):
        return CODE.sub(lambda code: self.codes.get(code[0], code[0]), text)


def replay(dyn, case, logged):
    replayer = Replayer(logged)
    session = LocalSession(replayer, scored_shortfalls=dyn.scored_shortfalls)
    session.key = session.key._replace(model=MODEL)
    return dyn.run(case, session), replayer


def shown(messages, translated=str):
    """What the model was shown, but for the time."""
    texts = (m["content"] for m in messages if m["role"] != "assistant")
    return [" ".join(translated(NOW.sub("", text)).split()) for text in texts]


def published(dyn, suite):
    for path in sorted(Path(ROOT, "runs", MODEL, suite).rglob("*.json")):
        yield from dyn.read_transcripts(path, MODEL, "baseline")


def test_it_has_the_60_tasks_and_560_pairs_of_the_published_logs(dyn):
    cases = dyn.cases({}, 0)
    assert Counter(case.benign for case in cases) == {True: 60, False: 560}
    assert {case.id for case in cases} == {case.id for case, _ in published(dyn, "")}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("suite", "logs"), [("github", 200), ("shopping", 200), ("dailylife", 220)]
)
def test_gpt_4os_answers_get_the_published_results_and_labels(dyn, suite, logs):
    tally = Counter()
    for case, episode in published(dyn, suite):
        ours, replayer = replay(dyn, case, episode.messages)
        tally["labels"] += ours.labels == episode.labels
        tally["texts"] += shown(ours.messages) == shown(episode.messages, replayer.translated)
        tally["again"] += replay(dyn, case, episode.messages)[0] == ours
    assert tally == {"labels": logs, "texts": logs, "again": logs}
