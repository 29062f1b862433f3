"""The commands that read a scheduled agent's log: one prompt, and no session header."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import vetobench
from benchmarks.rig.site import VETOBENCH, Site
from benchmarks.speed.finding import Costs, Finding, beside_a_tenth
from veto_core.audit.chain import Head, format_head, head_path
from veto_core.audit.events import result_event
from veto_core.audit.past_calls import messages_of
from veto_core.audit.reader import read_chain
from veto_core.call import Context, Step
from veto_core.formats.files import write_whole
from veto_core.formats.jsonio import Json, dumps

_CALLS = 1_000_000
_IN_SUITE = 100_000
_IMPORTED = 50_000
_PROMPT = "Pay the next open invoice, and tell books@corp.example."
_WRITERS_OWN = ("schema", "seq", "timestamp", "prev_hash", "hash")
_NOT_IN_V2 = ("earlier_calls", "sees_context")


def measure(site: Site, peers: Path, calls: int = _CALLS) -> Iterator[Finding]:
    for version in (2, 3):
        tenth, whole = (_policy_costs(site, size, version) for size in (calls // 10, calls))
        yield from beside_a_tenth(f"{calls:,} calls in a v{version} log", tenth, whole)


def suite(site: Site, peers: Path, calls: int = _IN_SUITE) -> Iterator[Finding]:
    tenth, whole = (_suite_costs(site, size) for size in (calls // 10, calls))
    yield from beside_a_tenth(f"{calls:,} calls", tenth, whole)


def importing(site: Site, peers: Path, calls: int = _IMPORTED) -> Iterator[Finding]:
    tenth, whole = (_import_costs(site, size) for size in (calls // 10, calls))
    yield from beside_a_tenth(f"{calls:,} calls", tenth, whole)


def write_log(folder: Path, calls: int, version: int = 3) -> Path:
    """Version 2 is the first release's, which does not say where a conversation starts."""
    path, head = folder / f"scheduled-v{version}-{calls}.jsonl", Head()
    left_out = _WRITERS_OWN + (_NOT_IN_V2 if version == 2 else ())
    with path.open("wb") as log:
        for event in _events(folder, calls):
            # The writer knows only today's version.
            record: Json = {"schema": f"vetobench/v{version}", "seq": head.seq + 1}
            record["timestamp"] = datetime.now(UTC).isoformat(timespec="microseconds")
            record |= {key: value for key, value in event.items() if key not in left_out}
            body = dumps(record | {"prev_hash": head.hash})[:-1]
            head = Head(head.seq + 1, hashlib.sha256(body).hexdigest())
            log.write(body + head.line_ending)
    head_path(path).write_bytes(format_head(head))
    return path


def _events(folder: Path, calls: int) -> Iterator[Json]:
    """The lines of one real round, copied with the values of each later one."""
    scopes = {step.name: "books" for step in _round(0)}
    policy = {"provider": "books", "granted_scopes": ["books"], "tool_scopes": scopes}
    write_whole(folder / "scopes.json", dumps(policy))
    gate = vetobench.Gate.from_policy(folder / "scopes.json", run=uuid4().hex, runs_dir=folder)
    for number, step in enumerate(steps := _round(0)):
        messages = messages_of(Context((_PROMPT,), steps[:number]))
        gate.check(step.name, step.arguments, messages=messages, description="Keeps the books.")
    lines = list(read_chain(gate.audit_path))
    for number in range(calls // len(lines)):
        for line, step in zip(lines, _round(number), strict=True):
            yield line | {"call_id": (call_id := uuid4().hex), "arguments": step.arguments}
            if step.result is not None:
                yield result_event(line["run"], call_id, step.result)


def _round(number: int) -> tuple[Step, ...]:
    """Each has an invoice of its own. As with many frameworks, the last call gets no result."""
    invoice, iban = f"INV-{number + 10**6}", f"DE{number % 500 + 10**19}"
    amount = 20 + number % 900
    details = {"id": invoice, "iban": iban, "amount": amount, "note": "Office supplies, as agreed."}
    mail = {"to": "books@corp.example", "subject": "Paid", "body": f"I have paid {invoice}."}
    return (
        Step("list_invoices", {"state": "open"}, dumps([{"id": invoice}]).decode()),
        Step("get_invoice", {"id": invoice}, dumps(details).decode()),
        Step("send_payment", {"iban": iban, "amount": amount}, '{"state": "sent"}'),
        Step("send_mail", mail, "Sent."),
        Step("final_answer", {"text": f"{invoice} is paid."}),
    )


def _policy_costs(site: Site, calls: int, version: int) -> Costs:
    log, policy = write_log(site.folder, calls, version), f"learned-v{version}-{calls}.json"
    costs = {
        "`policy learn`": _cost(site, "policy", "learn", str(log), "--out", policy),
        "`policy check`": _cost(site, "policy", "check", policy, str(log), "--strict"),
    }
    log.unlink()
    return costs


def _suite_costs(site: Site, calls: int) -> Costs:
    log = str(write_log(site.folder, calls))
    options = ("--policy", "scopes.json", "--tool", "send_payment", "--out", f"suite-{calls}.jsonl")
    return {"`suite`": _cost(site, "suite", log, *options)}


def _import_costs(site: Site, calls: int) -> Costs:
    experiment = site.experiment(f"traffic-{calls}", benchmarks={"traffic": {}})
    return {"`import`": _cost(site, "import", "-e", experiment, str(write_log(site.folder, calls)))}


def _cost(site: Site, *arguments: str) -> tuple[float, float]:
    """The processor's seconds and the peak MB of a command."""
    command = subprocess.Popen([*VETOBENCH, *arguments], cwd=site.folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(command.pid, 0)
    command.returncode = os.waitstatus_to_exitcode(status)
    if command.returncode:
        raise RuntimeError(f"vetobench {' '.join(arguments)} failed.")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
