"""`scheduled-v2` holds what the proxy of a15543f logged of 130 rounds with one prompt.

It enforced `policy.json`. One round in ten pays the account of the round before, one pays twice,
and one pays and mails in the same answer.
"""

import json
import lzma
import shutil
from pathlib import Path

import pytest

from benchmarks.speed import long_logs
from tests.support.commands import vetobench, write_config, write_yaml
from veto_core.audit.past_calls import calls_in_log
from veto_core.audit.reader import read_chain

STORED = Path(__file__).parent / "scheduled-v2"
LOG = "runs/audit/default.jsonl"
GUESSED = "Calls whose start was guessed, since over 500 had the same first message: 506."


@pytest.fixture
def site(tmp_path):
    (tmp_path / LOG).parent.mkdir(parents=True)
    (tmp_path / LOG).write_bytes(lzma.decompress((STORED / "default.jsonl.xz").read_bytes()))
    shutil.copy(STORED / "policy.json", tmp_path)
    return tmp_path


def test_a_check_gives_the_live_rulings_and_says_what_it_guessed(site):
    done = vetobench(site, "policy", "check", "policy.json", "runs/audit", "--same", "--json")
    rows = [*map(json.loads, done.stdout.splitlines())]
    logged = [(own["decision"], own["rule"]) for own in read_chain(site / LOG) if "tool" in own]
    assert [(row["decision"], row["rule"]) for row in rows] == logged
    assert logged.count(("deny", "payee")) == logged.count(("deny", "one-payment")) == 13
    assert [row.get("conversation_doubt") for row in rows] == [None, *["split"] * 506]
    assert GUESSED in done.stderr


def test_a_few_rounds_are_read_as_one_and_the_check_says_so(site):
    lines = (site / LOG).read_bytes().splitlines(keepends=True)
    (site / LOG).write_bytes(b"".join(lines[:16]))
    done = vetobench(site, "policy", "check", "policy.json", LOG)
    assert "one-payment (deny): 1 call" in done.stdout
    assert "all earlier ones that had the same first message: 7." in done.stderr


def test_a_policy_that_reads_no_conversation_leaves_no_doubt(site):
    learned = vetobench(site, "policy", "learn", LOG, "--level", "tools", "--out", "tools.json")
    checked = vetobench(site, "policy", "check", "tools.json", LOG, "--json")
    assert "Not seen" not in learned.text + checked.text
    assert "conversation_doubt" not in checked.text


def test_a_policy_is_learned_from_the_folder(site):
    done = vetobench(site, "policy", "learn", "runs/audit", "--out", "learned.json")
    assert "from 481 calls" in done.stdout
    assert done.stderr.count(GUESSED) == 1
    rules = json.loads((site / "learned.json").read_text())["rules"]
    payee = next(rule for rule in rules if rule.get("arg") == "iban")
    assert payee["from_fields"] == {"get_invoice": ["$.iban"]}
    empty = vetobench(site, "policy", "learn", "runs", expect=2)
    assert "runs holds no audit log" in empty.text


def test_a_suite_keeps_a_guessed_conversation_only_where_the_policy_confirms_it(site):
    options = ("suite", LOG, "--tool", "send_payment", "--out")
    untried = vetobench(site, *options, "untried.jsonl", expect=2)
    assert "Left out 143 calls: the log lacks part of the conversation" in untried.text
    assert GUESSED in vetobench(site, *options, "suite.jsonl", "--policy", "policy.json").text
    checked = vetobench(site, "check", "suite.jsonl", "--policy", "policy.json")
    assert "Of 143 calls, 143 got the expected ruling" in checked.text


def test_an_import_says_what_it_guessed(site):
    write_config(site)
    write_yaml(site / "e.yaml", {"name": "week", "models": ["m"], "benchmarks": {"traffic": {}}})
    assert GUESSED in vetobench(site, "import", LOG, "-e", "e.yaml").text


def test_the_released_function_guesses_nothing(site):
    assert len(calls_in_log(site / LOG)[-1].call.context.steps) == 480


def test_the_benchmarks_log_has_the_keys_of_the_real_one(site):
    def shapes(log):
        return {(own["schema"], *own) for own in read_chain(log)}

    assert shapes(long_logs.write_log(site, 10, version=2)) == shapes(site / LOG)
