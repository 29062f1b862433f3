"""A real stack with the API and the dashboard, on the demo's cases."""

import math
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import requests

from tests.support.commands import serving, wait_for, write_config
from tests.support.fake_server import FakeServer, completion

DEMO = Path(str(files("veto_cli.demo")))
ENDED = ("done", "failed", "cancelled")


def experiment(name, **changes):
    return {
        "name": name,
        "models": ["stand-in"],
        "judges": ["payments"],
        "benchmarks": {"cases": {"limit": 4}},
    } | changes


def write_demo_config(folder, stand_in, **more):
    settings = {
        "routes": {name: {"base_url": stand_in} for name in ("stand-in", "stand-in-judge")},
        "judges": {"payments": {"kind": "rule", "policy": str(DEMO / "policy.json")}},
        "benchmarks": {"cases": {"path": str(DEMO / "cases.yaml")}},
    }
    for key, value in more.items():
        settings[key] = settings[key] | value if key in settings else value
    write_config(folder, **settings)


@dataclass
class Client:
    url: str
    token: str | None = None

    def ask(self, method, path, headers=None, **options):
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return requests.request(
            method, self.url + path, headers=bearer | (headers or {}), timeout=180, **options
        )

    def get(self, path="", **query):
        return self.ask("GET", f"/api/experiments{path}", params=query)

    def submit(self, body, **query):
        return self.ask("POST", "/api/experiments", json=body, params=query)

    def status(self, name):
        return self.get(f"/{name}").json()

    def ended(self, name):
        wait_for(lambda: self.status(name)["state"] in ENDED, 420)
        return self.status(name)

    def finish(self, body, **query):
        answer = self.submit(body, **query)
        assert answer.status_code == 202, answer.text
        status = self.ended(body["name"])
        assert status["state"] == "done", status
        return status


@contextmanager
def service(folder, admin_token=None, env=None, port=None):
    env = (env or {}) | ({"VETOBENCH_ADMIN_TOKEN": admin_token} if admin_token else {})
    with serving(folder, "proxy", env=env, port=port) as served:
        client = Client(served.url, admin_token)
        client.folder, client.served = folder, served
        yield client


class SlowModel(FakeServer):
    """An agent that answers only as often as the test lets it, so that a run stays in flight."""

    def __init__(self):
        super().__init__(self._answer)
        self._changed = threading.Condition()
        self._allowed = math.inf

    def allow(self, answers=math.inf):
        with self._changed:
            self._allowed = answers
            self._changed.notify_all()

    def __exit__(self, *_):
        self.allow()
        super().__exit__()

    def _answer(self, request):
        if request.method == "GET":
            return {"data": [{"id": "slow"}]}
        with self._changed:
            self._changed.wait_for(lambda: self._allowed > 0)
            self._allowed -= 1
        return completion("Done.")
