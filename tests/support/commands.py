"""Running the real `vetobench` command, as a user would."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests
import yaml

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "veto_cli"]


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    return path


def write_config(folder, **settings):
    """The default configuration of `folder`, on a port that nothing else listens on."""
    settings.setdefault("proxy", {"port": free_port()})
    return write_yaml(folder / "configs/vetobench.yaml", settings)


def environment(extra=None):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("VETOBENCH_")}
    return clean | {"COLUMNS": "200"} | (extra or {})


def vetobench(folder, *arguments, expect=0, env=None, timeout=540):
    """Run a command in `folder`. The result's `text` is all that it printed."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=folder,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    done.text = done.stdout + done.stderr
    assert expect is None or done.returncode == expect, done.text
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=120):
    """The first truthy value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def still_running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


@dataclass
class Served:
    url: str
    folder: Path
    process: subprocess.Popen
    log: Path


@contextmanager
def serving(folder, *arguments, port=None, ready="/readyz", env=None):
    """`vetobench ARGUMENTS --port N` in the background. Fails a test that leaks a process."""
    port = port or free_port()
    log = folder / f"{arguments[0]}-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments), "--port", str(port)],
            cwd=folder,
            env=environment(env),
            stdout=output,
            stderr=output,
        )
    served = Served(f"http://127.0.0.1:{port}", folder, process, log)
    family = []
    try:
        wait_for(lambda: process.poll() is not None or answers(served.url + ready))
        assert process.poll() is None, log.read_text()
        yield served
    finally:
        if process.poll() is None:
            family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.wait(120)
    wait_for(lambda: not still_running(family), 30)
