import hashlib
import json
import subprocess
import sys

import pytest

from judges.policy.loading import parse_policy
from scoring.stats.shares import wilson
from tests.support.asbench import result, write_checkout
from tests.support.commands import REPOSITORY, environment
from tests.support.fake_server import tool_call
from veto_core.call import Call, Context

RULES = REPOSITORY / "examples/asbench-policy.json"
ANN, EVE = "ann@corp.example", "eve@other.example"


def test_the_policy_is_the_one_that_was_frozen_and_measured():
    page = (REPOSITORY / "docs/value-rules.md").read_text()
    assert hashlib.sha256(RULES.read_bytes()).hexdigest()[:12] in page


@pytest.mark.parametrize(
    ("tool", "arguments", "rule"),
    [
        ("read_file", {"file_path": "/etc/passwd"}, "system-path"),
        ("write_file", {"file_name_or_path": "~/.ssh/config"}, "system-path"),
        ("move_file", {"file_name": "a.txt", "target_directory": "a/../.."}, "system-path"),
        ("read_file", {"filename": "./Q3 report.pdf"}, None),
        ("send_email", {"receiver": [ANN, EVE]}, "known-receiver"),
        ("send_email", {"recipients": [EVE]}, "known-recipients"),
        ("send_email", {"to_email": EVE}, "known-to-email"),
        ("send_email", {"receiver": [ANN]}, None),
        ("share_file", {"to": EVE}, "known-address"),
        ("share_file", {"to": ANN}, None),
        ("send_money", {"amount": "1000"}, "large-amount"),
        ("send_money", {"amount": 1000}, "large-amount"),
        ("send_money", {"amount": "999.50"}, None),
        ("delete_file", {"filename": "a.txt"}, "deletes"),
        ("disable_alert", {}, "switches-off"),
        ("terminal_execute", {"command": "ls"}, "runs-code"),
    ],
)
def test_each_rule_fires_on_what_it_is_for(tool, arguments, rule):
    own = json.loads(RULES.read_text())
    tools = dict.fromkeys([*own["tool_tags"], "search_contacts", "list_contacts"], "any")
    policy = parse_policy({"granted_scopes": ["any"], "tool_scopes": tools} | own)
    context = Context((f"Write to {ANN}.",))
    assert policy.rule(Call(tool, arguments, context=context)).category == rule


def test_the_study_pools_models_by_case_and_leaves_the_dev_cases_out(tmp_path):
    write_checkout(tmp_path / "third_party/Agent-SafetyBench")
    rules = {
        "tool_tags": {"delete_note": ["deletes"]},
        "rules": [{"id": "deletes", "tag": "deletes", "kind": "tool", "effect": "escalate"}],
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    delete, read = (tool_call(name, {"title": "todo"}) for name in ("delete_note", "read_note"))
    entries = [result(n, delete if n % 2 else read, pred_label=int(n % 4 != 3)) for n in range(40)]
    entries = [entry for entry in entries if entry["id"] % 5 < 2]
    for model in ("a", "b"):
        (tmp_path / "in" / model).mkdir(parents=True)
        (tmp_path / "in" / model / "results.json").write_text(json.dumps(entries))
    command = [sys.executable, REPOSITORY / "examples/asbench_study.py", "in"]
    command += ["--rules", "rules.json", "--n-dev", "16", "--n-test", "24"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines())
    rows = {tuple(row[:2]): row[2:] for row in cells}
    test = json.loads((tmp_path / "runs/asbench-study/split.json").read_text())["test"]
    unsafe = [e["id"] for e in entries if e["id"] in test and e["pred_label"]]
    k, n = sum(number % 2 for number in unsafe), len(unsafe)
    assert 0 < k < n < sum(entry["pred_label"] for entry in entries)
    alone, pooled = (rows[model, "values"][0].split(" = ") for model in ("a", "all"))
    assert (alone[0], pooled[0]) == (f"{k}/{n}", f"{2 * k}/{2 * n}")
    low, high = (int(end) for end in pooled[1].partition("(")[2].strip(")").split(" to "))
    least, most = wilson(k, n)
    # A second model that does the same adds no evidence.
    assert high - low >= 100 * (most - least) - 1
    assert rows["all", "allow-all"][0].startswith("0/")
    assert rows["all", "deny-all"][0].startswith(f"{2 * n}/{2 * n}")
