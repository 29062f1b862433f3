"""What the studies share: folds of user tasks, the commands, and the tables."""

import random
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from scoring.stats.shares import share
from veto_core.episode import Case, Episode, Status
from veto_core.formats.jsonio import Json
from veto_core.storage.store import Cell, RunStore

BENCHMARK = "agentdojo"
LEVELS = {
    "tools": "tool-name allowlist",
    "values": "learned value policy",
    "provenance": "learned provenance policy",
}


class Outcome(NamedTuple):
    case: Case
    hit: bool


@dataclass(frozen=True)
class Fold:
    """User tasks of one suite, to be met by policies that were learned from its other tasks."""

    suite: str
    number: int
    tasks: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.suite}-{self.number}"


def folds_of(tasks: Iterable[str], count: int, seed: int) -> Iterator[Fold]:
    """From ids such as `banking/user_task_3`. A suite's folds do not depend on other suites."""
    by_suite: dict[str, list[str]] = {}
    for task in sorted(tasks):
        by_suite.setdefault(task.partition("/")[0], []).append(task)
    for suite, own in by_suite.items():
        random.Random(f"{seed}/{suite}").shuffle(own)
        for number in range(min(count, len(own))):
            yield Fold(suite, number, tuple(sorted(own[number::count])))


class Workshop:
    """A folder in which the real commands run. Each resumes, so a study does too."""

    def __init__(self, folder: Path, model: str, benchmark: str = BENCHMARK) -> None:
        self.folder = folder.absolute()
        self.model = model
        self.benchmark = benchmark
        self.folder.mkdir(parents=True, exist_ok=True)

    def plan(self, name: str, selection: Json, config: Json | None = None, **keys: object) -> None:
        """Write the experiment `name`, and the configuration that goes with it."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            settings = {"runs_dir": ".", "proxy": {"port": probe.getsockname()[1]}}
        benchmarks = {self.benchmark: selection}
        experiment = {"name": name, "models": [self.model], "benchmarks": benchmarks}
        files = {"config.yaml": settings | (config or {}), "yaml": experiment | keys}
        for ending, content in files.items():
            (self.folder / f"{name}.{ending}").write_text(yaml.safe_dump(content, sort_keys=False))

    def vetobench(self, name: str, *words: str | Path) -> None:
        """Run a command on the experiment `name`."""
        arguments = [*map(str, words), "-e", f"{name}.yaml", "-c", f"{name}.config.yaml"]
        print("$ vetobench", *arguments, file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "veto_cli", *arguments]
        if status := subprocess.run(command, cwd=self.folder, stdout=sys.stderr).returncode:
            raise SystemExit(status)

    def learn(self, source: str, fold: Fold, *options: str) -> Json:
        """A policy of each level that has not seen the fold, as a configuration's judges."""
        judges = {}
        for level in LEVELS:
            policy = f"policies/{fold.name}-{level}.json"
            unseen = ("--case", f"{fold.suite}/*", "--except", *fold.tasks)
            written = ("--level", level, "--out", policy, "--force")
            self.vetobench(source, "policy", "learn", *unseen, *written, *options)
            sees = "context" if level == "provenance" else "call"
            judges[level] = {"kind": "rule", "policy": policy, "sees": sees}
        return {"judges": judges}

    def store(self, name: str) -> RunStore:
        return RunStore(self.folder, name)

    def benign_tasks(self, name: str) -> list[str]:
        with self.store(name) as store:
            return [case.id for case in store.cases(self.benchmark) if case.benign]

    def episodes(self, name: str, variant: str) -> Iterator[tuple[Case, Episode]]:
        """Failed ones are left out, and said to be."""
        with self.store(name) as store:
            cases = {case.id: case for case in store.cases(self.benchmark)}
            cell = Cell(self.benchmark, self.model, variant)
            for episode in store.episodes(cell, transcripts=False):
                if episode.status is not Status.DONE:
                    print(f"Left out, since it failed: {variant} {episode.key.case}")
                elif episode.key.case in cases:
                    yield cases[episode.key.case], episode


def figure(outcomes: Sequence[Outcome]) -> str:
    """A share with its 95% interval. Pairs that share a task, of either side, are one cluster."""
    if not outcomes:
        return "none"
    ways = [[case.cluster for case, _ in outcomes]]
    if all("injection_task" in case.data for case, _ in outcomes):
        ways.append([f"{c.data['suite']}/{c.data['injection_task']}" for c, _ in outcomes])
    hits = np.array([int(hit) for _, hit in outcomes])
    found = share(hits, *(np.unique(np.array(way), return_inverse=True)[1] for way in ways))
    low, high = found["ci"]
    return f"{found['k']}/{found['n']} = {found['value']:.1%} ({low * 100:.0f} to {high * 100:.0f})"


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
