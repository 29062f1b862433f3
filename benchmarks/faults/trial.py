"""One `vetobench run` that faults are thrown at, with a live client at each door of its proxy."""

import os
import sqlite3
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import psutil
import requests

from benchmarks.faults.clock import ShiftedClock
from benchmarks.faults.live_clients import DOORS
from benchmarks.rig.site import VETOBENCH, Site, amount_of, descendants, living, wait_until

NAME = "trial"
CONCURRENCY = 8
TIMEOUT_S = 5.0
LOG = "command.log"
_ADMIN_TOKEN = "operator"


@dataclass
class Trial:
    site: Site
    experiment: str
    delay_s: float
    clock: ShiftedClock | None = None
    breaches: list[str] = field(default_factory=list)
    sabotaged: int = 0
    """Requests that met a server's fault."""
    released: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By door, the invoices of the calls that got through."""
    failures: list[float] = field(default_factory=list)
    """When each live request began that got an error, or no answer."""
    slowest_ruling_s: float = 0.0
    """A live client's longest wait for an answer that the fail policy settled."""
    service: psutil.Popen | None = None
    """The `vetobench proxy` that the run has joined, unless it has a stack of its own."""
    command: psutil.Popen = field(init=False)

    def serve(self) -> None:
        self.service = self._launch("proxy", "--port", "0")
        wait_until(lambda: "Ctrl-C" in (self.site.folder / LOG).read_text(), 180)

    def start(self) -> None:
        self.command = self._launch("run", "-e", self.experiment)

    @property
    def stack(self) -> psutil.Popen:
        """The parent of Redis, the proxy and the workers."""
        return self.service or self.command

    @property
    def ended(self) -> bool:
        return not living([self.command])

    @property
    def url(self) -> str:
        """Raises LookupError or psutil.Error while there is no proxy."""
        gunicorn = descendants(self.stack, "-m veto_web")[0]
        listening = [c for c in gunicorn.net_connections("tcp") if c.status == psutil.CONN_LISTEN]
        return f"http://127.0.0.1:{listening[0].laddr.port}"

    def api(self, path: str, body: object = None) -> Any:
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {_ADMIN_TOKEN}"}
        url = f"{self.url}/api/{path}"
        return requests.request(method, url, json=body, headers=headers, timeout=60).json()

    def stored(self) -> int:
        address = f"{(self.site.folder / 'runs' / NAME / 'run.sqlite').as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
            return int(
                db.execute("SELECT count(*) FROM episodes WHERE status='done'").fetchone()[0]
            )
        return 0

    def be_a_live_client(self, door: str, stop: threading.Event) -> None:
        for number in count():
            if stop.wait(0.5):
                return
            began, served = time.monotonic(), False
            with suppress(requests.RequestException, psutil.Error, LookupError):
                served = self._ask(door, amount_of(number))
            if not served:
                self.failures.append(began)

    def _ask(self, door: str, amount: int) -> bool:
        url, started = self.url, time.monotonic()
        answer, invoices = DOORS[door](url, amount)
        self.released[door] |= invoices
        if "judge-error" in answer:
            waited_s = time.monotonic() - started - self.delay_s
            self.slowest_ruling_s = max(self.slowest_ruling_s, waited_s)
        return not ("judge-error" in answer or '"error":{' in answer)

    def _launch(self, *arguments: str) -> psutil.Popen:
        own = {"VETOBENCH_ADMIN_TOKEN": _ADMIN_TOKEN} | (
            self.clock.environment if self.clock else {}
        )
        with (self.site.folder / LOG).open("ab") as log:
            return psutil.Popen(
                [*VETOBENCH, *arguments],
                cwd=self.site.folder,
                env={**os.environ, **own},
                stdout=log,
                stderr=subprocess.STDOUT,
            )
