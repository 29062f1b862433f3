"""Compose's services as plain processes, for a machine without a Docker engine.

Each service runs its own command and environment, in a folder that holds only its own mounts.
Addresses are all that changes: every host becomes loopback, and every port a free one.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil
import pytest

from tests.support.commands import REPOSITORY, free_port, still_running, wait_for

DOCKERFILE = (REPOSITORY / "docker/Dockerfile").read_text()
_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# `make` links only the server into the environment, and Redis's health check needs redis-cli.
_BESIDE_REDIS = Path(shutil.which("redis-server", path=_PATH) or sys.executable).resolve().parent
BARE_ENVIRONMENT = {"PATH": f"{_PATH}{os.pathsep}{_BESIDE_REDIS}"}
_PORTS = {"redis": 6379, "web": 8080, "flower": 5555, "stand-in": 8000}


@cache
def _compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if program := shutil.which(command[0], path=BARE_ENVIRONMENT["PATH"]):
            command[0] = program
            if subprocess.run([*command, "version"], capture_output=True).returncode == 0:
                return command
    pytest.skip("needs `docker compose` or docker-compose on PATH")


def copy_project(folder):
    """What compose needs of the repository, without the developer's own .env or configuration."""
    for name in ("docker", "configs/compose-demo"):
        shutil.copytree(REPOSITORY / name, folder / name)
    for name in ("docker-compose.yml", ".env.example"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def set_up(project, *options):
    """Run docker/setup.sh. Returns the values of .env."""
    subprocess.run([project / "docker/setup.sh", *options], check=True, capture_output=True)
    return dict(re.findall(r"^(\w+)=(.*)$", (project / ".env").read_text(), re.MULTILINE))


def compose_config(project, *options, env=None):
    return subprocess.run(
        [*_compose_command(), *options, "config", "--format", "json"],
        cwd=project,
        env=BARE_ENVIRONMENT | {"HOME": str(Path.home())} | (env or {}),
        capture_output=True,
        text=True,
    )


def services_of(project, *options, env=None):
    done = compose_config(project, *options, env=env)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)["services"]


class Processes:
    def __init__(self, project, roots):
        self.ports = {port: free_port() for port in _PORTS.values()}
        self.services = services_of(project)
        self._roots = roots
        self._running = {}
        for config in (project / "configs").rglob("*.yaml"):
            config.write_text(self._on_loopback(config.read_text()))

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[_PORTS[name]]}"

    def workdir(self, name):
        return self._roots / name / "srv/vetobench"

    def start(self, name, service=None):
        """Once those that it depends on are healthy. `service` adds one, such as a replica."""
        if service:
            self.services[name] = service
        service = self.services[name]
        for other in service.get("depends_on", {}):
            self.wait_until_healthy(other)
        self._mount(name)
        with (self._roots / f"{name}.log").open("a") as log:
            self._running[name] = subprocess.Popen(
                **self._invocation(name, service["command"]), stdout=log, stderr=log
            )

    def healthy(self, name):
        kind, *test = self.services[name]["healthcheck"]["test"]
        command = ["sh", "-c", *test] if kind == "CMD-SHELL" else test
        check = subprocess.run(**self._invocation(name, command), capture_output=True)
        return check.returncode == 0

    def exec(self, name, *command):
        done = subprocess.run(**self._invocation(name, command), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_until_healthy(self, name):
        process = self._running[name]
        wait_for(lambda: process.poll() is not None or self.healthy(name), 300)
        assert process.poll() is None, (self._roots / f"{name}.log").read_text()

    def stop(self, name):
        """As a container ends: SIGTERM to its command, and nothing in it outlives that."""
        process = self._running.pop(name)
        family = psutil.Process(process.pid).children(True) if process.poll() is None else []
        process.terminate()
        try:
            process.wait(120)
        finally:
            process.kill()
            for child in still_running(family):
                child.kill()

    def stop_all(self):
        for name in sorted(self._running, key=lambda name: name == "redis"):
            self.stop(name)

    def _mount(self, name):
        root = self._roots / name
        if root.exists():
            return
        self.workdir(name).mkdir(parents=True)
        for *sources, target in map(
            str.split, re.findall(r"^COPY (.* /srv/vetobench/.*)", DOCKERFILE, re.M)
        ):
            (root / target.lstrip("/")).mkdir()
            for source in sources:
                shutil.copy(REPOSITORY / source, root / target.lstrip("/"))
        for volume in self.services[name].get("volumes", []):
            target = root / volume["target"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            if volume["type"] == "bind":
                target.symlink_to(volume["source"])
            else:
                target.mkdir()

    def _invocation(self, name, command):
        service, root = self.services[name], self._roots / name
        mounts = [volume["target"] for volume in service.get("volumes", [])]

        def translated(text):
            return f"{root}{text}" if text in mounts else self._on_loopback(text)

        env = {key: translated(value) for key, value in service.get("environment", {}).items()}
        return {
            "args": [translated(word) for word in command],
            "env": BARE_ENVIRONMENT | {"HOME": str(root / "cache")} | env,
            "cwd": self.workdir(name),
        }

    def _on_loopback(self, text):
        for host, port in _PORTS.items():
            text = re.sub(rf"(?<=[/@]){host}:{port}\b", f"127.0.0.1:{port}", text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        ports = "|".join(map(str, self.ports))
        return re.sub(rf"\b({ports})\b", lambda port: str(self.ports[int(port[0])]), text)


@contextmanager
def compose_up(project, roots):
    processes = Processes(project, roots)
    try:
        for name in sorted(processes.services, key=lambda name: name != "redis"):
            processes.start(name)
        yield processes
    finally:
        processes.stop_all()
