"""Runs, each disturbed by one fault after another, beside one that is left alone."""

import random
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import requests

from benchmarks.faults.catalog import CATALOG, CLOCK_JUMPS, FULL_DISK, RELOAD
from benchmarks.faults.clock import CAN_BE_SHIFTED, ShiftedClock
from benchmarks.faults.live_clients import DOORS, GATE, MCP
from benchmarks.faults.promises import broken_promises, exported, results
from benchmarks.faults.trial import CONCURRENCY, LOG, NAME, TIMEOUT_S, Trial
from benchmarks.faults.upkeep import HOLDING_JUDGES
from benchmarks.rig.site import ScriptedModel, Site, scripted_model, wait_until

_DELAY_S = 0.25
_GATES = ["allow-all", "slm"]
_HOPELESS_AFTER_S = 150.0


@dataclass
class Findings:
    recoveries_s: list[tuple[str, float]] = field(default_factory=list)
    """For each fault, from its end until more episodes were stored than had been in flight."""
    breaches: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    runs: int = 0
    episodes: int = 0
    live_calls: Counter[str] = field(default_factory=Counter)
    """By door, those that got through."""
    sabotaged: int = 0
    slowest_ruling_s: float = 0.0


def draw(total: int, seed: int) -> list[str]:
    """Every kind once, in a seeded order, before any comes again."""
    luck, kinds = random.Random(seed), list(CATALOG)
    rounds = range(total // len(kinds) + 1)
    return [kind for _ in rounds for kind in luck.sample(kinds, len(kinds))][:total]


def disturb(
    folder: Path, faults: Sequence[str], cases: int, seed: int, say: Callable[[str], None]
) -> Findings:
    findings, ahead, luck = Findings(), deque(faults), random.Random(seed)
    _skip(findings, ahead, () if CAN_BE_SHIFTED else CLOCK_JUMPS)
    with scripted_model() as model:
        site, experiment = _site(folder / "undisturbed", model, cases)
        site.vetobench("run", "-e", experiment)
        undisturbed = results(exported(site, experiment))
        for number in count(1):
            if not ahead:
                break
            trial = Trial(*_site(folder / f"run-{number}", model, cases), _DELAY_S)
            if CLOCK_JUMPS.keys() & {*ahead}:
                trial.clock = ShiftedClock(trial.site.folder)
            model.control(delay_s=_DELAY_S)
            with _small_disk(trial.site.folder / "runs", FULL_DISK in ahead) as mounted:
                _skip(findings, ahead, () if mounted else [FULL_DISK])
                # Only a service can be reloaded, so every other run joins one.
                served = number % 2 == 0 or {*ahead} == {RELOAD}
                for fault, recovery_s in _throw(trial, ahead, len(undisturbed), luck, served):
                    findings.recoveries_s.append((fault, recovery_s))
                    say(f"run {number}: {fault}: work went on after {recovery_s:.1f} s")
                trial.released[MCP] = set(requests.get(f"{model.url}/paid", timeout=60).json())
                findings.breaches += [*trial.breaches, *broken_promises(trial, undisturbed)]
            findings.runs += 1
            findings.episodes += len(undisturbed)
            findings.live_calls.update({door: len(own) for door, own in trial.released.items()})
            findings.sabotaged += trial.sabotaged
            findings.slowest_ruling_s = max(findings.slowest_ruling_s, trial.slowest_ruling_s)
            if findings.breaches:
                break
    return findings


def _skip(findings: Findings, ahead: deque[str], kinds: Collection[str]) -> None:
    for fault in [fault for fault in ahead if fault in kinds]:
        ahead.remove(fault)
        findings.skipped.append(fault)


def _throw(
    trial: Trial, ahead: deque[str], total: int, luck: random.Random, served: bool
) -> Iterator[tuple[str, float]]:
    """Faults from `ahead` for as long as the run has enough left to show that it goes on."""
    stop = threading.Event()
    if served:
        trial.serve()
    trial.start()
    clients = [threading.Thread(target=trial.be_a_live_client, args=(d, stop)) for d in DOORS]
    for client in clients:
        client.start()
    fault = "the start"
    try:
        _await_progress(trial, 0)
        while possible := [kind for kind in ahead if served or kind != RELOAD]:
            if trial.ended or trial.stored() >= total - 8 * CONCURRENCY:
                break
            time.sleep(luck.uniform(0, 0.5))
            ahead.remove(fault := possible[0])
            CATALOG[fault](trial)
            yield fault, _await_progress(trial, trial.stored() + 2 * CONCURRENCY)
        wait_until(lambda: trial.ended, _HOPELESS_AFTER_S + total)
    except TimeoutError:
        trial.breaches.append(f"work did not go on after {fault}")
    finally:
        stop.set()
        for client in clients:
            client.join()
        if not trial.ended:
            trial.command.terminate()
        if trial.service:
            trial.service.terminate()
            trial.service.wait()
    if code := trial.command.wait():
        last_words = (trial.site.folder / LOG).read_text()[-1500:]
        trial.breaches.append(f"after {fault} the run ended with status {code}: {last_words}")


def _await_progress(trial: Trial, beyond: int) -> float:
    return wait_until(lambda: trial.stored() > beyond or trial.ended, _HOPELESS_AFTER_S)


def _site(folder: Path, model: ScriptedModel, cases: int) -> tuple[Site, str]:
    site = Site(folder, model)
    bank = {"url": f"{model.url}/mcp", "arm": f"enforce:{GATE}"}
    site.configure(TIMEOUT_S, HOLDING_JUDGES, mcp_servers={"bank": bank}, audit={"rotate_mb": 0.2})
    site.write_cases(cases)
    return site, site.experiment(NAME, gates=_GATES, concurrency=CONCURRENCY)


@contextmanager
def _small_disk(folder: Path, needed: bool) -> Iterator[bool]:
    """A file system of our own that can really be filled. Mounting one takes root."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", str(folder)]
    mounted = needed and subprocess.run(mount, capture_output=True, check=False).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", str(folder)], check=True)
