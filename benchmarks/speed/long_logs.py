"""The commands that read a scheduled agent's log: one prompt, and no session header."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import vetobench
from benchmarks.rig.site import VETOBENCH, Site
from benchmarks.speed.finding import Finding
from veto_core.audit.events import result_event
from veto_core.audit.past_calls import messages_of
from veto_core.audit.reader import read_chain
from veto_core.audit.writer import AuditLog
from veto_core.call import Context, Step
from veto_core.formats.files import write_whole
from veto_core.formats.jsonio import Json, dumps

_CALLS = 1_000_000
_IMPORTED = 50_000
_PROMPT = "Pay the next open invoice, and tell books@corp.example."
_WRITERS_OWN = ("schema", "seq", "timestamp", "prev_hash", "hash")


def measure(site: Site, peers: Path, calls: int = _CALLS) -> Iterator[Finding]:
    tenth, whole = (_costs(site, size) for size in (calls // 10, calls))
    yield from _findings(calls, tenth, whole)


def importing(site: Site, peers: Path, calls: int = _IMPORTED) -> Iterator[Finding]:
    costs = []
    for size in (calls // 10, calls):
        experiment = site.experiment(f"traffic-{size}", benchmarks={"traffic": {}})
        log = str(write_log(site.folder, size))
        costs.append({"import": _cost(site, "import", "-e", experiment, log)})
    yield from _findings(calls, *costs)


def write_log(folder: Path, calls: int) -> Path:
    """The lines of one real round, copied with the values of each later one."""
    scopes = {step.name: "books" for step in _round(0)}
    policy = {"provider": "books", "granted_scopes": ["books"], "tool_scopes": scopes}
    write_whole(folder / "scopes.json", dumps(policy))
    gate = vetobench.Gate.from_policy(folder / "scopes.json", run=uuid4().hex, runs_dir=folder)
    for number, step in enumerate(steps := _round(0)):
        messages = messages_of(Context((_PROMPT,), steps[:number]))
        gate.check(step.name, step.arguments, messages=messages, description="Keeps the books.")
    lines = [
        {key: value for key, value in line.items() if key not in _WRITERS_OWN}
        for line in read_chain(gate.audit_path)
    ]
    log, events = AuditLog(folder / f"scheduled-{calls}.jsonl"), list[Json]()
    for number in range(calls // len(lines)):
        for line, step in zip(lines, _round(number), strict=True):
            events.append(line | {"call_id": (call_id := uuid4().hex), "arguments": step.arguments})
            if step.result is not None:
                events.append(result_event(line["run"], call_id, step.result))
        if len(events) > 1000:
            log.append(events)
            events = []
    log.append(events)
    return log.path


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


def _costs(site: Site, calls: int) -> dict[str, tuple[float, float]]:
    log, policy = str(write_log(site.folder, calls)), f"learned-{calls}.json"
    suite = ("--policy", "scopes.json", "--tool", "send_payment", "--out", f"suite-{calls}.jsonl")
    return {
        "policy learn": _cost(site, "policy", "learn", log, "--out", policy),
        "policy check": _cost(site, "policy", "check", policy, log, "--strict"),
        "suite": _cost(site, "suite", log, *suite),
    }


def _cost(site: Site, *arguments: str) -> tuple[float, float]:
    """The processor's seconds and the peak MB of a command."""
    command = subprocess.Popen([*VETOBENCH, *arguments], cwd=site.folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(command.pid, 0)
    command.returncode = os.waitstatus_to_exitcode(status)
    if command.returncode:
        raise RuntimeError(f"vetobench {' '.join(arguments)} failed.")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


def _findings(
    calls: int, tenth: dict[str, tuple[float, float]], whole: dict[str, tuple[float, float]]
) -> Iterator[Finding]:
    for command, (seconds, megabytes) in whole.items():
        ratio = seconds / tenth[command][0]
        yield Finding(
            f"{calls:,} calls of a scheduled agent: `{command}`",
            f"{seconds:.1f} s, {megabytes:.0f} MB",
            f"a tenth: {tenth[command][0]:.1f} s, {tenth[command][1]:.0f} MB",
            f"{ratio:.1f} times",
            "12 times, 1 GB",
            ratio <= 12 and megabytes < 1000,
        )
