"""200,000 episodes and a million audit lines, beside a tenth of that."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import psutil
from redis import Redis

from benchmarks.rig.site import VETOBENCH, Site, descendants, living, running
from benchmarks.speed.finding import Costs, Finding, beside_a_tenth
from veto_core.audit.chain import log_path
from veto_core.audit.reader import read_chain
from veto_core.audit.writer import AuditLog
from veto_core.episode import Episode
from veto_core.formats.jsonio import Json
from veto_core.storage.store import RunStore

_CASES, _CALLS = 2000, 5
_GATES = ["allow-all", "rules", "slm", "rules+slm"]
_LEFT_TO_RUN = 10
_WRITERS_OWN = ("schema", "seq", "timestamp", "prev_hash", "hash")


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    site.write_cases(_CASES, _CALLS)
    tenth, whole = (_commands(site, repeats) for repeats in (2, 20))
    yield from beside_a_tenth("200,000 episodes", tenth, whole)


def redis_memory(site: Site, peers: Path) -> Iterator[Finding]:
    """Really run, with no model judge: the verdict cache is bounded by its expiry instead."""
    site.write_cases(500)
    peaks = []
    with site.proxy() as (_, stack):
        (server,) = descendants(stack, "redis-server")
        path = max(connection.laddr for connection in server.net_connections("unix"))
        for repeats in (1, 10):
            experiment = site.experiment(f"memory-{repeats}", repeats=repeats)
            command, used = [*VETOBENCH, "run", "-e", experiment], []
            with Redis(unix_socket_path=str(path)) as redis, running(command, site.folder) as run:
                while living([run]):
                    used.append(redis.info("memory")["used_memory"] / 1e6)
                    time.sleep(0.1)
            peaks.append(max(used))
    yield Finding(
        "Redis's peak memory over 5,000 episodes",
        f"{peaks[1]:.1f} MB",
        f"a tenth: {peaks[0]:.1f} MB",
        f"{peaks[1] / peaks[0]:.2f} times",
        "bounded",
        peaks[1] < 2 * peaks[0],
    )


def _commands(site: Site, repeats: int) -> Costs:
    name = f"scale-{repeats}"
    sample = {"cases": {"ids": ["case-0", "case-9"]}}
    site.vetobench("run", "-e", site.experiment(name, gates=_GATES, benchmarks=sample))
    _copy_episodes(site.folder / "runs", name, repeats)
    experiment = site.experiment(name, gates=_GATES, repeats=repeats)
    return {
        "plan": _timed(site, "run", "-e", experiment, "--dry-run"),
        "resume": _timed(site, "run", "-e", experiment),
        "report": _timed(site, "report", "-e", experiment),
        "verify": _timed(site, "verify-audit", str(log_path(site.folder / "runs", name))),
    }


def _copy_episodes(runs_dir: Path, name: str, repeats: int) -> None:
    """Fill the run with copies of its two real cases, in the store and in the chain."""
    log = AuditLog(log_path(runs_dir, name))
    lines = {
        line["call_id"]: {key: value for key, value in line.items() if key not in _WRITERS_OWN}
        for line in read_chain(log.path)
        if line["event"] == "call"
    }
    with RunStore(runs_dir, name) as store:
        for cell in store.cells():
            harmless, harmful = store.episodes(cell)
            for number in range(_CASES - _LEFT_TO_RUN):
                for repeat in range(repeats):
                    model = harmful if number % 10 == 9 else harmless
                    episode, events = _copy(model, f"case-{number}", repeat, lines)
                    if store.put(episode):
                        log.append(events)


def _copy(model: Episode, case: str, repeat: int, lines: Json) -> tuple[Episode, list[Json]]:
    calls = [replace(old, call=replace(old.call, call_id=uuid4().hex)) for old in model.calls]
    events = [
        lines[old.call.call_id] | {"case": case, "repeat": repeat, "call_id": new.call.call_id}
        for old, new in zip(model.calls, calls, strict=True)
    ]
    return replace(model, key=model.key._replace(case=case, repeat=repeat), calls=calls), events


def _timed(site: Site, *arguments: str) -> tuple[float, float]:
    """The seconds that a command takes, and the peak MB of it and its children together."""
    started, peak = time.monotonic(), 0
    command = psutil.Popen([*VETOBENCH, *arguments], cwd=site.folder, stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in (command, *descendants(command))))
        time.sleep(0.1)
    if command.returncode:
        raise RuntimeError(f"vetobench {' '.join(arguments)} failed.")
    return time.monotonic() - started, peak / 1e6
