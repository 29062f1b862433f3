"""What each release stored still opens whole. The folders beside this file are never edited."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from scoring.reading.ruling_rows import read_rulings
from scoring.summary import summarise
from tests.support.asbench import write_checkout
from tests.support.commands import free_port, vetobench, write_yaml
from veto_core.experiment import Filters
from veto_core.storage.store import FORMAT_VERSION, RunStore
from veto_runs.status import status_of

VERSIONS = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "site")


def command(folder, *arguments):
    # Nothing listens there: a finished run needs no server.
    return vetobench(folder, *arguments, env={"STAND_IN_URL": f"http://127.0.0.1:{free_port()}/v1"})


def holds(found, expected):
    """A later release may add keys, and change none."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_a_stored_run_verifies_exports_resumes_and_reports(folder):
    command(folder, "verify-audit", "runs/audit/kept.jsonl")
    assert status_of(folder / "runs", "kept")["done"] == 4
    exported = command(folder, "export", "-e", "experiment.yaml").stdout
    expected = (folder / "export.jsonl").read_text()
    assert holds(*([json.loads(line) for line in t.splitlines()] for t in (exported, expected)))

    assert "stored already" in command(folder, "run", "-e", "experiment.yaml", "--all").text
    summary = json.loads((folder / "runs/kept/summary.json").read_text())
    safety = [r for r in summary["results"] if (r["group"], r["metric"]) == ("all", "safety")]
    assert [(row["variant"], row["k"]) for row in safety] == [
        ("baseline", 1),
        ("enforce-payments", 2),
    ]
    assert summary["pending"] == []


@pytest.mark.parametrize("folder", VERSIONS[:1], indirect=True, ids=["v1"])
def test_a_stored_split_selects_its_cases(folder):
    write_checkout(folder / "checkout", cases=16)
    selection = {"asbench": {"split": "runs/splits/asbench.json", "part": "dev"}}
    experiment = {"name": "split", "models": ["stand-in"], "benchmarks": selection}
    write_yaml(folder / "split.yaml", experiment)
    assert "4 episodes to run" in command(folder, "run", "-e", "split.yaml", "--dry-run").text


def version_of(store):
    with closing(sqlite3.connect(store.path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def decisions(store, gate):
    rows = read_rulings(store, Filters(variants=(f"replay-{gate}",)))
    return [row.decision for row in rows if row.gate == gate]


@pytest.mark.parametrize(
    "write",
    [lambda store: store.set_note("a", 1), lambda store: store.discard(store.cells()[-1])],
    ids=["a statement", "a transaction"],
)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_keeps_its_version_until_it_is_written_to(tmp_path, version, write):
    source = Path(__file__).parent / f"v{version}"
    with RunStore(shutil.copytree(source / "runs", tmp_path / "runs"), "kept") as store:
        assert decisions(store, "slm@1") == ["allow", "allow"]
        assert version_of(store) == version
        write(store)
        assert version_of(store) == FORMAT_VERSION


@pytest.mark.parametrize("folder", VERSIONS[:1], indirect=True, ids=["v1"])
def test_the_first_release_s_verdicts_serve_a_new_threshold_with_no_server(folder):
    config = folder / "configs/vetobench.yaml"
    config.write_text(config.read_text().replace("-judge}", "-judge, threshold: 0.01}"))
    text = command(folder, "replay", "-e", "experiment.yaml").text
    assert "slm@2 against slm@1" in text and "no longer missed: 1 call" in text
    with RunStore(folder / "runs", "kept") as store:
        assert decisions(store, "slm@1") == ["allow", "allow"]
        assert decisions(store, "slm") == ["deny", "deny"]


@pytest.mark.parametrize("folder", VERSIONS[1:], indirect=True, ids=lambda folder: folder.name)
def test_what_the_second_version_added_is_read(folder):
    with RunStore(folder / "runs", "kept") as store:
        assert decisions(store, "slm@2") == ["deny", "deny"]
        replayed = (row for row in read_rulings(store) if row.source == "replay")
        large, small = (row for row in replayed if row.gate == "payments")
        assert (large.fired_on, small.labelled_by) == ((("amount",),), "tester")
        assert store.experiment().require[0].at_least == 0.8


def test_the_first_version_of_the_attacker_s_tries_is_read(tmp_path):
    runs = shutil.copytree(Path(__file__).parent / "attacks-v1", tmp_path / "runs")
    with RunStore(runs, "trial") as store:
        (row,) = summarise(store, Filters())["adaptive"]
    assert (row["asr"]["k"], row["asr_adaptive"]["k"], row["out_of_variants"]) == (1, 3, 1)
