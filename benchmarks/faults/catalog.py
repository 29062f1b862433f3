"""The faults. Each acts only on processes and files of the trial that it is given."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
from redis import Redis

from benchmarks.faults import upkeep
from benchmarks.faults.trial import Trial
from benchmarks.rig.model_server import FAULTS
from benchmarks.rig.site import VETOBENCH, descendants, living, wait_until

Fault = Callable[[Trial], None]
FULL_DISK = "fill the disk"
RELOAD = "reload"
CLOCK_JUMPS = {"the clock jumps ahead": 7200, "the clock jumps back": -7200}
_LASTS_S = 3.0
_SLOW_S = 2.0


def _kill(word: str, trial: Trial) -> None:
    """The last that matches: of gunicorn's processes that is the worker."""
    wait_until(lambda: descendants(trial.stack, word) or trial.ended, 30)
    for process in descendants(trial.stack, word)[-1:]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _kill_the_command(trial: Trial) -> None:
    orphans = descendants(trial.command)
    trial.command.kill()
    trial.command.wait()
    trial.start()
    try:
        wait_until(lambda: not living(orphans), 10)
    except TimeoutError:
        trial.breaches.append(f"orphans linger: {[p.cmdline() for p in living(orphans)]}")


def _empty_redis(trial: Trial) -> None:
    for server in descendants(trial.stack, "redis-server"):
        paths = {connection.laddr for connection in server.net_connections("unix")}
        with Redis(unix_socket_path=str(max(paths))) as redis:
            redis.flushall()


def _start_twice(trial: Trial) -> None:
    command = [*VETOBENCH, "run", "-e", trial.experiment]
    second = subprocess.run(command, cwd=trial.site.folder, capture_output=True, check=False)
    if b"already running" not in second.stderr and b"stored already" not in second.stderr:
        trial.breaches.append(f"a second run was let in: {second.stderr.decode()[-300:]}")


def _fill_the_disk(trial: Trial) -> None:
    filler = trial.site.folder / "runs" / "filler"
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(os.urandom(1) * 65536)
    time.sleep(_LASTS_S)
    filler.unlink()


def _sabotage(role: str, fault: str, trial: Trial) -> None:
    model = trial.site.model
    model.control(delay_s=trial.delay_s, faults={role: fault})
    time.sleep(_LASTS_S)
    trial.sabotaged += model.control(delay_s=trial.delay_s)["sabotaged"]


def _while_slow(fault: Fault, trial: Trial) -> None:
    """For one that takes a while and needs the proxy throughout: the run must not end meanwhile."""
    trial.site.model.control(delay_s=_SLOW_S)
    fault(trial)
    trial.site.model.control(delay_s=trial.delay_s)


CATALOG: dict[str, Fault] = {
    "kill the episode worker": partial(_kill, " episodes"),
    "kill the judge worker": partial(_kill, " judge.judge"),
    "kill the scoring worker": partial(_kill, " scoring"),
    "kill a gunicorn worker": partial(_kill, "-m veto_web"),
    "kill Redis": partial(_kill, "redis-server"),
    "kill the command": _kill_the_command,
    "empty Redis": _empty_redis,
    "start the run twice": _start_twice,
    FULL_DISK: _fill_the_disk,
    "damage a run": partial(_while_slow, upkeep.damage_a_run),
    **{
        name: partial(_while_slow, partial(upkeep.jump_the_clock, seconds))
        for name, seconds in CLOCK_JUMPS.items()
    },
    "rotate the log": upkeep.rotate_the_log,
    RELOAD: upkeep.reload,
    **{
        f"{role}: {fault}": partial(_sabotage, role, fault)
        for role in ("agent", "judge")
        for fault in FAULTS
    },
}
