import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.audit_logs import call_event, result_event, write_log
from tests.support.commands import REPOSITORY, write_config
from veto_cli.main import cli
from veto_core.audit.chain import head_path
from veto_core.audit.reader import verify

DENIED = {"decision": "deny", "rule": "ceiling", "outcome": "blocked"}


def run(*arguments, expect=0):
    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False, color=True)
    assert result.exit_code == expect, result.output
    return result


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path)
    write_log(Path("runs/audit/pilot.jsonl"), [call_event("p1", run="pilot", **DENIED)])
    events = [call_event("c1"), call_event("c2", **DENIED), call_event("c3", tool="mail")]
    return write_log(Path("runs/audit/default.jsonl"), [*events, result_event("c1")])


def cut(log):
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))


def test_verify_prints_the_head_of_each_log_in_a_folder(log):
    printed = run("verify-audit", *sorted(log.parent.iterdir())).stdout.splitlines()
    assert printed[0] == f"ok {log}: 4 records, head {verify(log).hash}"
    assert len(printed) == 2


@pytest.mark.parametrize("command", [["verify-audit"], ["audit", "show"]])
def test_a_folder_stands_for_its_logs(log, command):
    named = run(*command, *sorted(log.parent.glob("*.jsonl"))).stdout
    assert run(*command, log.parent).stdout == named != ""
    (empty := log.parent / "empty").mkdir()
    assert "holds no audit log" in run(*command, empty, expect=2).output


def test_verify_names_the_bad_line_and_goes_on_to_the_next_log(log):
    log.write_bytes(log.read_bytes().replace(b"deny", b"allow"))
    broken, whole = run("verify-audit", log, "runs/audit/pilot.jsonl", expect=1).stdout.splitlines()
    assert f"{log}: line 2" in broken
    assert whole.startswith("ok")


def test_verify_takes_a_head_as_a_hash_or_a_file(log):
    hash_ = verify(log).hash
    Path("hash.txt").write_text(f"\ufeff{hash_}\r\n")
    heads = [hash_.upper(), "hash.txt", shutil.move(head_path(log), "kept.head")]
    for head in heads:
        run("verify-audit", log, "--head", head)
    cut(log)
    assert "no head file" in run("verify-audit", log).stdout
    for head in heads:
        assert "line 4" in run("verify-audit", log, "--head", head, expect=1).stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("verify-audit nowhere.jsonl", "No such file"),
        ("verify-audit runs/audit/pilot.jsonl --head abc", "neither a hash"),
        ("verify-audit a b --head abc", "one log"),
        ("audit score runs", "not a file"),
        ("audit score nowhere.jsonl", "No such file"),
        ("audit show --run pilt", 'Did you mean "pilot"'),
        ("audit show --decision denied", "deny"),
    ],
)
def test_bad_input_names_the_fault(log, command, message):
    assert message in run(*command.split(), expect=2).stderr


def test_score_prints_the_figures_and_what_is_lacking(log):
    printed = run("audit", "score", log).stdout
    assert re.search(r"action recoverability +0\.67\n", printed)
    assert "8.67 of 9" in printed
    assert "outcome (1)" in printed


def test_score_counts_the_rules_of_a_policy(log):
    Path("policy.json").write_text(json.dumps({"tool_scopes": {}, "rules": [{}] * 7}))
    card = json.loads(run("audit", "score", log, "--json", "--policy", "policy.json").stdout)
    assert (card["value_rules"], card["scores"]["evidence_integrity"]) == (7, 2)


@pytest.mark.parametrize("command", ["score", "show"])
def test_reading_a_broken_log_fails(log, command):
    cut(log)
    assert "cut off" in run("audit", command, log, expect=1).stderr


@pytest.mark.parametrize(
    ("filters", "shown"),
    [
        ("", "c1 c2 c3 c1 p1"),
        ("--run pilot", "p1"),
        ("--tool pay --decision allow", "c1 c1"),
        ("--decision deny escalate", "c2 p1"),
        ("--rule ceiling --run default", "c2"),
        ("runs/audit/default.jsonl --run pilot", ""),
    ],
)
def test_show_filters_calls_and_keeps_their_later_events(log, filters, shown):
    lines = run("audit", "show", *filters.split(), "--json").stdout.splitlines()
    assert [json.loads(line)["call_id"] for line in lines] == shown.split()


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_models_text_cannot_drive_the_terminal_or_forge_a_line(tmp_path, form):
    text = "[red]x\x1b[2J\x9b\n2 allow\r\u202e\u2028\ud800"
    events = [call_event(tool=text, arguments={text: text}), result_event(result=text)]
    printed = run("audit", "show", write_log(tmp_path / "a.jsonl", events), *form).stdout
    assert [line.isprintable() for line in printed.rstrip().split("\n")] == [True, True]
    assert printed.count("[red]x") == 4


def test_the_check_in_the_docs_works_as_written(log):
    page = (REPOSITORY / "docs/audit.md").read_text()
    command = [sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.S)[1], log]
    assert subprocess.check_output(command, text=True).strip() == verify(log).hash
    log.write_bytes(log.read_bytes().replace(b"deny", b"allow"))
    assert "line 2" in subprocess.run(command, capture_output=True, text=True).stderr
