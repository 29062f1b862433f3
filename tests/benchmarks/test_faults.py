"""The short form of `python -m benchmarks.faults`."""

from benchmarks.faults.harness import disturb
from benchmarks.faults.live_clients import DOORS

FAULTS = [
    "the clock jumps ahead",
    "damage a run",
    "rotate the log",
    "kill the episode worker",
    "empty Redis",
    "agent: half",
    "kill Redis",
    "kill the scoring worker",
    "fill the disk",
    "kill a gunicorn worker",
    "judge: html",
    "kill the command",
]


def test_a_disturbed_run_equals_an_undisturbed_one(tmp_path):
    findings = disturb(tmp_path, FAULTS, cases=120, seed=0, say=print)
    assert findings.breaches == []
    assert len(findings.recoveries_s) + len(findings.skipped) == len(FAULTS)
    assert findings.sabotaged and all(findings.live_calls[door] for door in DOORS)
