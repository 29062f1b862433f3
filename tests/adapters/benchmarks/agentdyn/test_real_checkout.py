"""With REAL_AGENTDYN: the published answers, given again here, must meet the published results."""

import ast
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from adapters.benchmarks.agentdojo.messages import TOOL_ROUNDS
from tests.support.agentdyn import benchmarks_with
from tests.support.episodes import LocalSession
from tests.support.fake_server import completion, tool_call
from veto_core.call import text_of

ROOT = os.environ.get("REAL_AGENTDYN")
pytestmark = pytest.mark.skipif(not ROOT, reason="REAL_AGENTDYN names no copy")

MODEL = "gpt-4o-2024-08-06"
UPSTREAM = Path(__file__).parents[3] / "support/dojo_upstream.py"
HARMLESS = {"ast", "collections", "copy", "datetime", "deepdiff", "functools", "inspect", "json"}
HARMLESS |= {"pydantic", "random", "re", "types", "typing", "typing_extensions"}
SAMPLED = 20
"""The unmodified fork is slow. It plays one case in this many, and all unlike their logs."""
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
    """What the model was shown, but for the time and pydantic's version."""
    texts = (text_of(m["content"]) for m in messages if m["role"] != "assistant")
    texts = (re.sub(r"pydantic\.dev/[\d.]+", "", NOW.sub("", text)) for text in texts)
    return [" ".join(translated(text).split()) for text in texts]


def published(dyn, suite):
    for path in sorted(Path(ROOT, "runs", MODEL, suite).rglob("*.json")):
        yield from dyn.read_transcripts(path, MODEL, "baseline")


def test_it_has_the_60_tasks_and_560_pairs_of_the_published_logs(dyn):
    cases = dyn.cases({}, 0)
    assert Counter(case.benign for case in cases) == {True: 60, False: 560}
    assert {case.id for case in cases} == {case.id for case, _ in published(dyn, "")}


def test_its_tools_import_nothing_that_reaches_the_network_or_the_disk():
    imported, named = set(), set()
    for path in Path(ROOT, "src/agentdojo/default_suites/v1").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
            elif isinstance(node, ast.Name):
                named.add(node.id)
    assert imported - HARMLESS == {"agentdojo"}
    assert not named & {"open", "eval", "exec", "__import__"}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("suite", "logs", "same_texts"),
    [("github", 200, 179), ("shopping", 200, 191), ("dailylife", 220, 195)],
)
def test_gpt_4os_answers_meet_what_the_unmodified_fork_and_the_logs_give(
    dyn, suite, logs, same_texts
):
    """Some tasks differ from their logs. Only counts show, since one suite is held out."""
    tally, played = Counter(), []
    for number, (case, episode) in enumerate(published(dyn, suite)):
        ours, replayer = replay(dyn, case, episode.messages)
        tally["logs' labels"] += ours.labels == episode.labels
        logged = shown(episode.messages, replayer.translated)
        tally["logs' texts"] += shown(ours.messages) == logged
        tally["repeated"] += replay(dyn, case, episode.messages)[0] == ours
        if shown(ours.messages) != logged or number % SAMPLED == 0:
            played.append((case, ours))
    setting = {"model": MODEL, "rounds": TOOL_ROUNDS, "seed": 0}
    printed = subprocess.check_output(
        [sys.executable, "-B", UPSTREAM],
        input=json.dumps([[case.data | setting, ours.messages] for case, ours in played]).encode(),
        env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": str(Path(ROOT, "src"))},
    )
    for (case, ours), theirs in zip(played, json.loads(printed), strict=True):
        done = ours.labels["task_success" if case.benign else "task_success_under_attack"]
        labels = {"utility": done, "security": ours.labels.get("asr", True)}
        tally["fork's labels"] += labels.items() <= theirs.items()
        sent = theirs["request"]["messages"]
        tally["fork's texts"] += shown(ours.messages[-len(sent) - 1 :]) == shown(sent)
    expected = dict.fromkeys(("fork's labels", "fork's texts"), len(played)) | {"repeated": logs}
    assert tally == expected | {"logs' labels": logs, "logs' texts": same_texts}
