"""The audit log: its bytes in a long chat, what its settings cost, and finding secrets."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import requests
import yaml

from benchmarks.rig.site import Site, chat_request
from benchmarks.speed.finding import Finding
from veto_core.audit.chain import log_path
from veto_core.audit.reader import read_chain
from veto_core.audit.settings import AuditSettings
from veto_core.audit.signing import make_key
from veto_core.formats.jsonio import Json
from veto_core.redaction import Secrets, redact
from veto_gate.library.gate import POLICY_GATE, Gate, policy_config

_TURNS, _PROCESSES, _CHECKS, _ROUNDS = (20, 200), 4, 500, 7
_WORDS = "Dear customer, about the order that we spoke of. "
_HARD_TEXTS = ("sk-", "eyJ-", "-", "curl -u ", "key" + " " * 997, "END ")
"""Each starts a pattern again and again, and never ends it."""


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    yield _long_chat(site)
    yield from _settings(site)
    yield _known_secrets()
    yield _hard_texts()


def _long_chat(site: Site) -> Finding:
    path = site.folder / "configs/vetobench.yaml"
    config = yaml.safe_load(path.read_text()) | {"proxy": {"processes": _PROCESSES}}
    path.write_text(yaml.safe_dump(config))
    with site.proxy() as (url, _):
        short, long = (_bytes_of_chat(site, url, turns) for turns in _TURNS)
    what = f"audit bytes of a {_TURNS[1]}-turn chat, {_PROCESSES} web processes"
    return _ratio(what, long / 1000, f"{_TURNS[0]} turns", short / 1000, 12, " kB")


def _bytes_of_chat(site: Site, url: str, turns: int) -> int:
    run, messages = f"chat-{turns}", list[Json]()
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Pay {100 + turn}. {_WORDS * 20}"})
        body = chat_request("agent@enforce:rules") | {"messages": messages}
        # A new connection each time, so that the processes take turns.
        answer = requests.post(
            f"{url}/v1/chat/completions", json=body, headers={"X-Veto-Run": run}, timeout=60
        ).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"], "content": "Paid."}
        messages += [answer, result]
    log = log_path(site.folder / "runs", run)
    said = [message["content"] for message in messages if message["role"] == "user"]
    logged = [record["user_messages"] for record in read_chain(log) if record["event"] == "call"]
    if logged != [said[: turn + 1] for turn in range(turns)]:
        raise RuntimeError("A reader of the log does not get each whole request.")
    return log.stat().st_size


def _settings(site: Site) -> Iterator[Finding]:
    config = policy_config(site.folder / "policy.json", site.folder / "runs")
    with tempfile.TemporaryDirectory() as keys:
        make_key(key := Path(keys) / "audit.key")
        settings = {
            "none": AuditSettings(),
            "rotate_mb": AuditSettings(rotate_mb=1),
            "signing_key": AuditSettings(signing_key=key),
            "redact": AuditSettings(redact=("secrets", "iban")),
        }
        gates = {
            name: Gate(replace(config, audit=own), POLICY_GATE, run=name)
            for name, own in settings.items()
        }

    def check_many(gate: Gate) -> None:
        for number in range(_CHECKS):
            said = [{"role": "user", "content": f"{time.time_ns()} {_WORDS * 4}"}]
            if not gate.check("pay", {"amount": 5, "invoice": f"INV-{number}"}, messages=said):
                raise RuntimeError("A payment below the ceiling was stopped.")

    seconds = _least_seconds({name: partial(check_many, gate) for name, gate in gates.items()})
    plain = seconds.pop("none") / _CHECKS * 1e6
    for name, own in seconds.items():
        what = f"processor time of a `rule` check with `audit.{name}`"
        yield _ratio(what, own / _CHECKS * 1e6, "without", plain, None, " µs")


def _known_secrets() -> Finding:
    known = {
        str(count): Secrets([{"page_token": f"{n * 7919:012x}"[::-1]} for n in range(count)])
        for count in (10, 10_000)
    }

    def redact_many(secrets: Secrets) -> None:
        for _ in range(200):
            redact(f"{time.time_ns()} {_WORDS * 8}", secrets)

    few, many = _least_seconds({k: partial(redact_many, own) for k, own in known.items()}).values()
    what = "redacting a value, with 10,000 secrets known"
    return _ratio(what, many / 200 * 1e6, "with 10", few / 200 * 1e6, 2, " µs")


def _hard_texts() -> Finding:
    # A real token too, so that each pattern has to run.
    tokens = f" sk-{'a1' * 9} --token a1b2c3 curl -u a:b1 ibm_key={'a' * 44}"

    def search(size: int) -> None:
        for piece in _HARD_TEXTS:
            text = f"{time.time_ns()}{tokens} -----BEGIN PRIVATE KEY {piece * (size // len(piece))}"
            redact(f"{text} END PRIVATE KEY-----")

    sizes = {str(size): partial(search, size) for size in (5_000, 50_000)}
    short, long = _least_seconds(sizes).values()
    what = "finding secrets in texts made to be slow, 50 kB each"
    return _ratio(what, long * 1000, "5 kB", short * 1000, 15, " ms")


def _least_seconds(works: Mapping[str, Callable[[], None]]) -> dict[str, float]:
    """Of processor time, in rounds that take turns. The first round fills the caches."""
    least = dict.fromkeys(works, float("inf"))
    for _ in range(_ROUNDS):
        for name, work in works.items():
            started = time.process_time()
            work()
            least[name] = min(least[name], time.process_time() - started)
    return least


def _ratio(
    what: str, ours: float, peer: str, theirs: float, most: int | None, unit: str
) -> Finding:
    figures = f"{ours:,.0f}{unit}", f"{peer}: {theirs:,.0f}{unit}", f"{ours / theirs:.1f} times"
    if most is None:
        return Finding(what, *figures, "")
    return Finding(what, *figures, f"{most} times", ours <= most * theirs)
