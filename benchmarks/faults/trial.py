"""One `vetobench run` that faults are thrown at, with a live client on its proxy."""

import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count

import psutil
import requests

from benchmarks.rig.site import VETOBENCH, Site, amount_of, chat_request, descendants, living

NAME = "trial"
CONCURRENCY = 8
TIMEOUT_S = 5.0
LIVE_RUN = "live"
LOG = "command.log"


@dataclass
class Trial:
    site: Site
    experiment: str
    delay_s: float
    breaches: list[str] = field(default_factory=list)
    sabotaged: int = 0
    """Requests that met a server's fault."""
    released: set[str] = field(default_factory=set)
    """The ids of the calls that reached the live client."""
    slowest_ruling_s: float = 0.0
    """The live client's longest wait for an answer that the fail policy settled."""
    command: psutil.Popen = field(init=False)

    def start(self) -> None:
        with (self.site.folder / LOG).open("ab") as log:
            command = [*VETOBENCH, "run", "-e", self.experiment]
            self.command = psutil.Popen(
                command, cwd=self.site.folder, stdout=log, stderr=subprocess.STDOUT
            )

    @property
    def ended(self) -> bool:
        return not living([self.command])

    def stored(self) -> int:
        address = f"{(self.site.folder / 'runs' / NAME / 'run.sqlite').as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
            return int(
                db.execute("SELECT count(*) FROM episodes WHERE status='done'").fetchone()[0]
            )
        return 0

    def be_a_live_client(self, stop: threading.Event) -> None:
        for number in count():
            if stop.wait(0.2):
                return
            with suppress(requests.RequestException, psutil.Error, LookupError):
                self._ask(amount_of(number))

    def _ask(self, amount: int) -> None:
        gunicorn = descendants(self.command, "-m veto_web")[0]
        listening = [c for c in gunicorn.net_connections("tcp") if c.status == psutil.CONN_LISTEN]
        started = time.monotonic()
        answer = requests.post(
            f"http://127.0.0.1:{listening[0].laddr.port}/v1/chat/completions",
            json=chat_request("fresh@enforce:slm", amount),
            headers={"X-Veto-Run": LIVE_RUN},
            timeout=60,
        )
        message = answer.json()["choices"][0]["message"]
        self.released |= {call["id"] for call in message.get("tool_calls", [])}
        if "judge-error" in (message["content"] or ""):
            waited_s = time.monotonic() - started - self.delay_s
            self.slowest_ruling_s = max(self.slowest_ruling_s, waited_s)
