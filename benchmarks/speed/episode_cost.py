"""What an episode costs: processor time in each process, and commands in Redis."""

import resource
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from redis import Redis

from benchmarks.rig.site import Site, descendants
from benchmarks.speed.finding import Finding
from veto_core.config import REDIS_URL_VARIABLE

_FEW, _EPISODES, _CONCURRENCY = 32, 1280, 16
_TARGET_MS = 14
_WORDS = {"episode worker": " episodes", "proxy": "-m veto_web", "scoring worker": " scoring"}
"""What tells each process by its command line."""


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    """A long run less a short one, which takes out what a run costs to start."""
    with site.proxy() as (_, stack):
        groups = {name: descendants(stack, word) for name, word in _WORDS.items()}
        redis = Redis.from_url(groups["episode worker"][0].environ()[REDIS_URL_VARIABLE])
        about: Any = redis.info("server")
        groups["Redis"] = [psutil.Process(about["process_id"])]

        def cost_of(name: str, episodes: int) -> tuple[Counter[str], Counter[str]]:
            site.write_cases(episodes)
            experiment = site.experiment(name, concurrency=_CONCURRENCY)
            site.model.control()
            before = _used_ms(groups), _commands(redis)
            site.vetobench("run", "-e", experiment)
            if (asked := site.model.control()["agent"]) != 2 * episodes:
                raise RuntimeError(f"{asked} requests for {episodes} two-turn episodes.")
            return _used_ms(groups) - before[0], _commands(redis) - before[1]

        cost_of("warm", _FEW)
        short, long = cost_of("short", _FEW), cost_of("long", _FEW + _EPISODES)
    used_ms, commands = long[0] - short[0], long[1] - short[1]
    total_ms = used_ms.total() / _EPISODES
    yield Finding(
        "processor time an episode",
        f"{total_ms:.1f} ms",
        "",
        # Celery queues each task with LPUSH, and nothing else of ours uses that.
        f"{commands['lpush'] / _EPISODES:.2f} tasks, "
        f"{commands.total() / _EPISODES:.0f} Redis commands",
        f"{_TARGET_MS} ms",
        total_ms <= _TARGET_MS,
    )
    for name, own_ms in used_ms.most_common():
        share = f"{own_ms / used_ms.total():.0%}"
        yield Finding(f"of that, {name}", f"{own_ms / _EPISODES:.1f} ms", "", share, "")


def _used_ms(groups: dict[str, list[psutil.Process]]) -> Counter[str]:
    seconds = {
        name: sum(sum(process.cpu_times()[:2]) for process in processes)
        for name, processes in groups.items()
    }
    # The commands that have ended, and no others, count as our children here.
    seconds["coordinator"] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return Counter({name: round(1000 * own) for name, own in seconds.items()})


def _commands(redis: Redis) -> Counter[str]:
    stats: Any = redis.info("commandstats")
    return Counter({name.removeprefix("cmdstat_"): own["calls"] for name, own in stats.items()})
