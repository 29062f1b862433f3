"""`replay`, `rulings` and `compare` on logged traffic, where each case is one call."""

import json

import pytest

from tests.support.commands import vetobench, write_yaml
from tests.support.traffic import RULES, log_a_day, office, write_policy
from veto_core.audit.past_calls import logged_calls
from veto_core.experiment import Filters, load_experiment
from veto_runs.plan import Plan
from veto_runs.setup import Setup
from veto_worker.steps.conduct import RunStep, conduct


def command(folder, name, *arguments):
    return vetobench(folder, name, "-e", "week.yaml", *arguments).text


@pytest.fixture
def folder(tmp_path):
    office(tmp_path)
    own = {"name": "week", "models": ["mine"], "replay": ["office"], "benchmarks": {"traffic": {}}}
    write_yaml(tmp_path / "week.yaml", own)
    command(tmp_path, "import", log_a_day(tmp_path))
    return tmp_path


def test_a_policy_is_replayed_with_no_worker(folder):
    setup = Setup.load(folder / "configs/vetobench.yaml")
    plan, news = Plan(setup, load_experiment(folder / "week.yaml"), Filters()), []
    assert conduct(plan, [RunStep.REPLAY], None, say=news.append).problems == []
    assert news == ["Replays made with no model asked: 15."]


def test_rulings_come_in_the_order_of_time(folder):
    command(folder, "replay")
    lines = [own.line for own in logged_calls(folder / "runs/audit/default.jsonl")]
    text = command(folder, "rulings")
    cases = [line for line in text.splitlines() if line.startswith("case ")]
    assert cases == [f"case {own.call_id}, logged {own.timestamp}" for own in lines]
    assert text.endswith("\n15 rulings.\n")


def test_calls_are_not_called_episodes(folder):
    command(folder, "replay")
    write_policy(folder, RULES[2:])
    text = command(folder, "replay")
    assert "no label to say which is right: 2 calls\n" in text
    command(folder, "import", log_a_day(folder))
    text += command(folder, "rulings") + command(folder, "replay")
    assert "15 of 30 calls await" in text
    text += command(folder, "compare", "--gates", "office@1", "office")
    text += command(folder, "rulings", "--gate", "office@1")
    assert "15 calls in common. Left out: 15 calls" in text
    assert "episode" not in text


def test_a_compared_block_rate_has_the_reports_interval(folder):
    command(folder, "run", "--all")
    found = json.loads(command(folder, "compare", "--gates", "logged", "office", "--json"))
    rates = json.loads((folder / "runs/week/summary.json").read_text())["block_rates"]
    (reported,) = (own for own in rates if (own["gate"], own["tool"]) == ("office", None))
    assert found["comparisons"][0]["figures"][0]["b"] == reported["stopped"]
