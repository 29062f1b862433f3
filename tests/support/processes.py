"""Finding and ending the processes that a test itself has started."""

import subprocess
from contextlib import contextmanager

import psutil

from tests.support.commands import COMMAND, environment, still_running, wait_for


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def member(process, word):
    """The descendant of `process` whose command line holds `word`."""
    return wait_for(
        lambda: next(
            (p for p in still_running(family(process)) if word in " ".join(p.cmdline())), 0
        )
    )


def kill(process):
    process.kill()
    wait_for(lambda: not still_running([process]))


@contextmanager
def background(folder, *arguments, env=None):
    command = [*COMMAND, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, env=environment(env))
    try:
        yield process
    finally:
        process.terminate()
        process.wait(120)
