"""Child processes that are started again when they die, and never outlive their command."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from veto_cli.stack import janitor
from veto_core.errors import WorkFailed

_START_TIMEOUT_S = 180.0
_LOOK_S = 0.05
_RESTART_PAUSE_S = 1.0
_MAX_LOG_BYTES = 16 * 2**20


@dataclass
class Service:
    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()
    log: Path | None = None
    """None leaves its output on ours."""
    grace_s: float = 5.0
    """How long it may take to finish its work when told to stop."""
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0
    was_ready: bool = False


class Supervisor:
    def __init__(self) -> None:
        self._services: list[Service] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._watch, daemon=True).start()

    def start(self, service: Service) -> None:
        with self._lock:
            self._services.append(service)
            self._launch(service)

    def restart(self, service: Service) -> None:
        with self._lock:
            self._bury(service)
            self._launch(service)

    @property
    def is_starting(self) -> bool:
        return not all(service.was_ready for service in self._services)

    def pids(self, names: Sequence[str]) -> list[int]:
        return [s.process.pid for s in self._services if s.name in names and s.process]

    def wait_until(self, ready: Callable[[], bool], what: str) -> None:
        """Raises WorkFailed, with its last words, if a service dies before it was ever ready."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not ready():
            for service in self._services:
                if not service.was_ready and service.process and service.process.poll() is not None:
                    raise WorkFailed(f"The {service.name} did not start.{_last_words(service)}")
            if time.monotonic() > deadline:
                raise WorkFailed(f"{what} did not come up within {_START_TIMEOUT_S:g} s.")
            time.sleep(_LOOK_S)
        for service in self._services:
            service.was_ready = True

    def stop(self, waves: Sequence[Sequence[str]] = ()) -> None:
        """Stop the named services wave by wave, then all others."""
        self._stopping.set()
        with self._lock:
            try:
                for names in (*waves, [service.name for service in self._services]):
                    self._stop([service for service in self._services if service.name in names])
            finally:
                # After a second Ctrl-C, nobody is waited for.
                for service in self._services:
                    self._bury(service)
                assert self._janitor.stdin
                self._janitor.stdin.close()
                self._janitor.wait()

    def _stop(self, services: list[Service]) -> None:
        started = time.monotonic()
        for service in services:
            if service.process:
                service.process.terminate()
        for service in services:
            if service.process:
                with suppress(subprocess.TimeoutExpired):
                    service.process.wait(max(0.0, started + service.grace_s - time.monotonic()))
            self._bury(service)

    def _watch(self) -> None:
        while not self._stopping.wait(0.2):
            with self._lock:
                for service in self._services:
                    dead = service.process is None or service.process.poll() is not None
                    rested = time.monotonic() - service.started_at > _RESTART_PAUSE_S
                    if service.was_ready and dead and rested and not self._stopping.is_set():
                        self._bury(service)
                        with suppress(OSError):
                            self._launch(service)

    def _launch(self, service: Service) -> None:
        service.started_at = time.monotonic()
        with ExitStack() as opened:
            output = None
            if log := service.log:
                overgrown = log.exists() and log.stat().st_size > _MAX_LOG_BYTES
                output = opened.enter_context(log.open("wb" if overgrown else "ab"))
            # A session of its own keeps Ctrl-C from it, so that we can stop things in order.
            service.process = subprocess.Popen(
                service.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **service.env},
                pass_fds=service.descriptors,
                start_new_session=True,
            )
        self._tell_janitor(f"+{service.process.pid}")

    def _bury(self, service: Service) -> None:
        """End what is left of a service, its own children too."""
        if process := service.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._tell_janitor(f"-{process.pid}")
            service.process = None

    def _tell_janitor(self, line: str) -> None:
        assert self._janitor.stdin
        with suppress(BrokenPipeError):
            self._janitor.stdin.write(f"{line}\n".encode())


def _last_words(service: Service) -> str:
    if service.log is None:
        return ""
    lines = service.log.read_text(errors="replace").strip().splitlines()[-8:]
    return f" The end of {service.log}:\n" + "\n".join(lines)
