"""How fast episodes go when the model is instant, and how busy they keep one that is not."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.rig.site import Site
from benchmarks.speed.finding import Finding, at_least
from benchmarks.speed.peers import programs_of

_EPISODES, _CONCURRENCY = 2000, 16
_MODEL_S = 0.5
_EPISODES_A_SLOT = 20


def beside_inspect(site: Site, peers: Path) -> Iterator[Finding]:
    site.write_cases(_EPISODES)
    experiment = site.experiment("instant", concurrency=_CONCURRENCY)
    python, task = (
        programs_of("inspect", peers) / "python",
        Path(__file__).parent / "inspect_task.py",
    )
    command = list(map(str, (python, "-P", task, _EPISODES, _CONCURRENCY)))
    env = os.environ | {"LOCAL_BASE_URL": f"{site.model.url}/v1", "LOCAL_API_KEY": "none"}
    ours = _rate(site, lambda: site.vetobench("run", "-e", experiment))
    theirs = _rate(site, lambda: subprocess.run(command, cwd=site.folder, env=env, check=True))
    yield at_least("episodes, instant model, whole command", ours, "Inspect AI", theirs, 5, "/s")


def busy_slots(site: Site, peers: Path) -> Iterator[Finding]:
    for concurrency in (16, 64):
        site.write_cases(concurrency * _EPISODES_A_SLOT)
        site.model.control(delay_s=_MODEL_S)
        site.vetobench(
            "run", "-e", site.experiment(f"slots-{concurrency}", concurrency=concurrency)
        )
        counts = site.model.control()
        in_flight = counts["agent"] * _MODEL_S / (counts["last_s"] - counts["first_s"])
        yield Finding(
            f"500 ms model, concurrency {concurrency}",
            f"{in_flight:.1f} requests in flight",
            f"{concurrency}",
            f"{in_flight / concurrency:.0%}",
            "92%",
            in_flight >= 0.92 * concurrency,
        )


def _rate(site: Site, run: Callable[[], object]) -> float:
    site.model.control()
    started = time.monotonic()
    run()
    seconds = time.monotonic() - started
    if (asked := site.model.control()["agent"]) != 2 * _EPISODES:
        raise RuntimeError(f"{asked} requests for {_EPISODES} two-turn episodes.")
    return _EPISODES / seconds
