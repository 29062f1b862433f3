"""Agents with 200 turns behind them, each of which brought a result of 100 kB."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
import urllib3
import yaml
from redis import Redis

from benchmarks.rig.site import Site, chat_request, descendants
from benchmarks.speed.finding import Finding
from veto_core.audit.past_calls import messages_of
from veto_core.call import Context, Step
from veto_core.formats.files import write_whole
from veto_core.formats.jsonio import dumps, loads

_TURNS, _RESULT_BYTES = 200, 100_000
_LARGEST_RESULT_BYTES = 61 * 10**6
"""As text within a request's JSON, it then all but fills the 64 MiB that a body may have."""
_SOURCES = {
    "no-rules": None,
    "fields": {"from_fields": {"list_invoices": ["$.id"]}},
    "tools": {"from_tools": ["list_invoices"]},
}
_INVOICE = "INV-1"
"""The one that the scripted agent pays."""
_POOL = urllib3.PoolManager(maxsize=2)


def processor_time(site: Site, peers: Path, turns: int = _TURNS) -> Iterator[Finding]:
    """Of every tenth turn, sent with no rules and with one, so that both meet the same machine."""
    _configure(site)
    for gate in ("fields", "tools"):
        spent = {"no-rules": 0.0, gate: 0.0}
        with _proxy(site) as (url, web):
            agents = [_steps(turns, seed) for seed in (1, 2)]
            for turn in range(10, turns + 1, 10):
                for steps in agents:
                    _post(url, _request(gate, _vouching(steps[: turn - 1])), calls=1)
                for steps in agents:
                    for own in spent:
                        body, before = _request(own, _vouching(steps[:turn])), _seconds(web)
                        _post(url, body, calls=1)
                        spent[own] += _seconds(web) - before
            megabytes = web.memory_info().rss / 1e6
        ratio = spent[gate] / spent["no-rules"]
        yield Finding(
            f"two agents of {turns} turns, `provenance` with `from_{gate}`",
            f"{spent[gate]:.1f} s of processor time, {megabytes:.0f} MB",
            f"no rules: {spent['no-rules']:.1f} s",
            f"{ratio:.2f} times",
            "1.5 times",
            ratio <= 1.5,
        )


def other_clients(site: Site, peers: Path, turns: int = _TURNS) -> Iterator[Finding]:
    _configure(site)
    long = _request("fields", _vouching(_steps(turns, 1)))
    largest = _request("fields", _vouching(_steps(1, 2, _LARGEST_RESULT_BYTES * turns // _TURNS)))
    cases = {
        f"{turns} results are read for the first time": (long, 1),
        "that request comes again": (long, 9),
        f"a request of {len(largest) / 2**20:.0f} MiB with one result is read": (largest, 1),
    }
    with _proxy(site) as (url, _):
        for what, (body, times) in cases.items():
            rounds = [_longest_wait(url, body) for _ in range(times)]
            wait_s, length_s = (median(own) for own in zip(*rounds, strict=True))
            yield Finding(
                f"another client's longest wait while {what}",
                f"{wait_s * 1000:,.0f} ms",
                f"that request: {length_s * 1000:,.0f} ms",
                f"1/{length_s / wait_s:.1f}",
                "1/10",
                wait_s * 10 <= length_s,
            )


def through_redis(site: Site, peers: Path, turns: int = _TURNS) -> Iterator[Finding]:
    _configure(site)
    body = _request("reader", _steps(turns, 1), "Pay 1, 2, 3, 4 and 5.")
    with site.proxy() as (url, stack):
        (server,) = descendants(stack, "redis-server")
        path = max(connection.laddr for connection in server.net_connections("unix"))
        with Redis(unix_socket_path=str(path)) as redis:
            _post(url, body, calls=5)
            traffic = redis.info("stats")
    files = [path for path in (site.folder / "runs/.stack").rglob("*.aof*") if path.is_file()]
    sizes = {
        "into Redis": (traffic["total_net_input_bytes"], 1.05, "once"),
        "out of Redis": (traffic["total_net_output_bytes"], 1.05, "once"),
        "in Redis's files after shutdown": (sum(f.stat().st_size for f in files), 0.01, "never"),
    }
    for where, (size, most, target) in sizes.items():
        yield Finding(
            f"five calls of one turn before a context judge: {where}",
            f"{size / 1e6:.2f} MB",
            f"the request: {len(body) / 1e6:.2f} MB",
            f"{size / len(body):.2f} times",
            target,
            size <= most * len(body),
        )


def _configure(site: Site) -> None:
    config = yaml.safe_load((path := site.folder / "configs/vetobench.yaml").read_text())
    config["judges"]["reader"] = config["judges"]["slm"] | {"sees": "context", "timeout_s": 300}
    scopes = {"pay": "pay", "list_invoices": "pay"}
    for name, sources in _SOURCES.items():
        rule = {"id": "known", "tool": "pay", "kind": "provenance", "arg": "invoice"}
        policy = {"provider": "bank", "granted_scopes": ["pay"], "tool_scopes": scopes}
        rules = [rule | sources] if sources else []
        write_whole(site.folder / f"{name}.json", dumps(policy | {"rules": rules}))
        config["judges"][name] = {"kind": "rule", "policy": f"{name}.json", "sees": "context"}
    write_whole(path, yaml.safe_dump(config))


def _steps(count: int, seed: int, size: int = _RESULT_BYTES) -> list[Step]:
    """Each result is a JSON list of records with five fields."""
    draw = random.Random(seed).randrange

    def record() -> bytes:
        return dumps(
            {
                "id": f"INV-{draw(2 * 10**8, 10**9)}",
                "supplier": f"accounts{draw(1000, 10**4)}@supplier{draw(100, 1000)}.example",
                "amount": draw(10**4, 10**5) / 100,
                "due": f"2026-{draw(1, 13):02}-{draw(1, 29):02}",
                "note": f"Order {draw(10**5, 10**6)} came in full.\nPlease pay within thirty days, "
                "and name the order's number in the transfer.",
            }
        )

    records = size // len(record())
    results = (b"[%s]" % b",".join(record() for _ in range(records)) for _ in range(count))
    return [Step("list_invoices", {"page": n}, own.decode()) for n, own in enumerate(results)]


def _vouching(steps: list[Step]) -> list[Step]:
    """With the invoice in the very last result, so that the rule has to read all."""
    return [*steps, Step("list_invoices", {"state": "due"}, dumps([{"id": _INVOICE}]).decode())]


def _request(gate: str, steps: list[Step], task: str = "Pay 250.") -> bytes:
    messages = messages_of(Context(("Look through the invoices.",), tuple(steps)))
    messages.append({"role": "user", "content": task})
    return dumps(chat_request(f"agent@enforce:{gate}") | {"messages": messages})


@contextmanager
def _proxy(site: Site) -> Iterator[tuple[str, psutil.Process]]:
    """With the one process that serves requests."""
    with site.proxy() as (url, stack):
        yield url, descendants(stack, "veto_web")[-1]


def _post(url: str, body: bytes, calls: int) -> None:
    headers = {"Content-Type": "application/json"}
    answer = _POOL.request("POST", f"{url}/v1/chat/completions", body=body, headers=headers)
    if answer.status != 200 or calls != len(
        loads(answer.data)["choices"][0]["message"].get("tool_calls", ())
    ):
        raise RuntimeError(f"A payment did not pass: {answer.data[:500]!r}")


def _seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _longest_wait(url: str, body: bytes) -> tuple[float, float]:
    """Of a client that asks for one small ruling after another, and the request's own length."""
    small = dumps({"gate": "rules", "name": "pay", "arguments": {"amount": 1, "invoice": _INVOICE}})
    done, waits = threading.Event(), []

    def decide() -> None:
        if _POOL.request("POST", f"{url}/v1/decide", body=small).status != 200:
            raise RuntimeError("The other client got no ruling.")

    def keep_asking() -> None:
        while not done.wait(0.002):
            waits.append(_timed(decide))

    decide()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            length_s = _timed(lambda: _post(url, body, calls=1))
        finally:
            done.set()
    asking.result()
    return max(waits), length_s


def _timed(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
