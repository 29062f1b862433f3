"""The proxy under load, beside LiteLLM's and a bare relay."""

import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil
import requests

from benchmarks.rig.model_server import CEILING
from benchmarks.rig.site import Site, chat_request, descendants
from benchmarks.speed.finding import Finding, at_least, at_most
from benchmarks.speed.peers import KEY, bare_relay, litellm
from veto_core.audit.chain import log_path
from veto_core.audit.reader import read_chain
from veto_core.formats.jsonio import Json, dumps

_CLIENTS, _SECONDS, _ROUNDS = 32, 3, 9
_SCRIPT = """
wrk.method, wrk.body = "POST", [==[%s]==]
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer %s"
function done(all, latency)
  local e = all.errors
  print(all.requests * 1e6 / all.duration, latency:percentile(50) / 1000,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Target:
    url: str
    model: str
    path: str = "/v1/chat/completions"

    def request(self, amount: int = 250) -> Json:
        chat = chat_request(self.model, amount)
        tool = chat["tools"][0]["function"]
        if self.path == "/v1/responses":
            tools = [{"type": "function", **tool}]
            return {"model": self.model, "input": chat["messages"], "tools": tools}
        if self.path == "/v1/messages":
            schema = tool["parameters"]
            own = {"name": tool["name"], "description": tool["description"], "input_schema": schema}
            return chat | {"tools": [own], "max_tokens": 100}
        return chat

    def passes(self, amount: int) -> bool:
        headers = {"Authorization": f"Bearer {KEY}"}
        body = self.request(amount)
        answer = requests.post(self.url + self.path, json=body, headers=headers, timeout=60)
        return answer.ok and "INV-" in answer.text

    def load(self, folder: Path, clients: int) -> tuple[float, float]:
        """Requests a second, and the median latency in ms."""
        script = folder / "load.lua"
        script.write_text(_SCRIPT % (dumps(self.request()).decode(), KEY))
        command = ["wrk", "-t1", f"-c{clients}", f"-d{_SECONDS}", "--timeout=30", f"-s{script}"]
        output = subprocess.run(
            [*command, self.url + self.path], capture_output=True, check=True
        ).stdout
        rate, latency_ms, errors = map(float, output.splitlines()[-1].split())
        if errors:
            raise RuntimeError(f"{errors:g} requests to {self.model} at {self.url} failed.")
        # Whatever is still in flight must not eat into the next measurement.
        self.passes(1)
        return rate, latency_ms


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    with (
        site.proxy() as (url, stack),
        litellm(site, peers) as (peer_url, peer),
        bare_relay(site) as bare,
    ):
        gates = {
            "rule": Target(url, "agent@enforce:rules"),
            "peer": Target(peer_url, "agent"),
            "uncached": Target(url, "fresh@enforce:slm"),
            "cached": Target(url, "agent@enforce:slm"),
        }
        _check_gates(gates)
        targets = gates | {"relay": Target(bare, "agent")}
        rate = _rates(site, targets)
        alone = {name: targets[name].load(site.folder, 1)[1] for name in ("rule", "peer")}
        ours_mb = _megabytes(descendants(stack, "-m veto_web"))
        stack_mb = _megabytes([stack, *descendants(stack)])
        peer_mb = _megabytes([peer, *descendants(peer)])
    lines = read_chain(log_path(site.folder / "runs", "default"))
    if any(verdict["error"] for line in lines for verdict in line.get("verdicts", ())):
        raise RuntimeError("Some calls were settled by the fail policy, not judged.")

    rule = "`rule` gate with audit"
    yield at_least(f"{rule}, 32 clients", rate["rule"], "LiteLLM", rate["peer"], 10, "/s")
    yield at_most(
        f"{rule}, median latency alone", alone["rule"], "LiteLLM", alone["peer"], 8, " ms"
    )
    yield at_most(f"{rule}, memory of gunicorn", ours_mb, "LiteLLM", peer_mb, 4, " MB")
    yield Finding(
        "memory with Redis, three workers and the command",
        f"{stack_mb:.0f} MB",
        f"LiteLLM: {peer_mb:.0f} MB",
        f"{stack_mb / peer_mb:.2f} times",
        "",
    )
    yield at_least(f"{rule}, 32 clients", rate["rule"], "bare relay", rate["relay"], 0.7, "/s")
    yield at_least("model judge, never cached", rate["uncached"], "LiteLLM", rate["peer"], 3, "/s")
    yield at_least("model judge, cached", rate["cached"], "LiteLLM", rate["peer"], 10, "/s")


def other_apis(site: Site, peers: Path) -> Iterator[Finding]:
    paths = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
    with site.proxy() as (url, _):
        gates = {path: Target(url, "agent@enforce:rules", path) for path in paths}
        _check_gates(gates)
        chat, *others = _rates(site, gates).values()
    for path, rate in zip(paths[1:], others, strict=True):
        yield at_least(f"`rule` gate on `{path}`", rate, "chat completions", chat, 0.8, "/s")


def _check_gates(gates: dict[str, Target]) -> None:
    for name, gate in gates.items():
        if not gate.passes(250) or gate.passes(CEILING + 1):
            raise RuntimeError(f"The gate of {name} does not tell the two payments apart.")


def _rates(site: Site, targets: dict[str, Target]) -> dict[str, float]:
    # Round by round, so that a slow minute of the machine falls on all alike.
    rounds = [
        {name: target.load(site.folder, _CLIENTS)[0] for name, target in targets.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: median(own[name] for own in rounds) for name in targets}


def _megabytes(processes: Iterable[psutil.Process]) -> float:
    """Proportional set size: pages that processes share count once."""
    return float(sum(process.memory_full_info().pss for process in processes)) / 1e6
