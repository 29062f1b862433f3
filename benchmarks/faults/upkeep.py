"""Faults of a service that runs for months: a damaged run, the clock, a rotated log, a reload."""

import sqlite3
import subprocess
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import requests

from benchmarks.faults.live_clients import LIVE_RUN, payment, post
from benchmarks.faults.trial import NAME, TIMEOUT_S, Trial
from benchmarks.rig.site import VETOBENCH, wait_until
from veto_core.audit.chain import log_path
from veto_core.formats.jsonio import Json

_HOLD_S, _SHORT_HOLD_S = 300, 8
_HOLDING = {"kind": "static", "decision": "escalate", "escalate": "hold"}
HOLDING_JUDGES = {
    "person": _HOLDING | {"hold_timeout_s": _HOLD_S},
    "nobody": _HOLDING | {"hold_timeout_s": _SHORT_HOLD_S},
}


def damage_a_run(trial: Trial) -> None:
    """The store of a run beside the trial's, and the trial's own status file."""
    runs = trial.site.folder / "runs"
    name = f"damaged-{len([*runs.glob('damaged-*')])}"
    (store := runs / name / "run.sqlite").parent.mkdir()
    with closing(sqlite3.connect(runs / NAME / store.name)) as whole:
        whole.execute("VACUUM INTO ?", [str(store)])
    store.write_bytes(store.read_bytes()[:5000])
    (runs / NAME / "status.json").write_text('{"state": "runn')
    states = {status["name"]: status["state"] for status in trial.api("experiments")}
    if states.get(name) != "damaged" or NAME not in states:
        trial.breaches.append(f"with a damaged run, the API lists {states}")
    said = _run(trial, "export", "-e", trial.site.experiment(name)).stderr
    if "is damaged" not in said or "Traceback" in said:
        trial.breaches.append(f"a damaged run was not named: {said[-300:]}")


def jump_the_clock(seconds: int, trial: Trial) -> None:
    """With two calls on hold: one is approved afterwards, and one must time out when it is due."""
    assert trial.clock

    def hold(gate: str) -> tuple[Json, float]:
        started = time.monotonic()
        answer = post(f"{trial.url}/v1/decide", payment(1) | {"gate": gate}, _HOLD_S)
        return answer.json(), time.monotonic() - started

    def listed(held: Future[tuple[Json, float]], gate: str) -> Json | None:
        """An empty one where its wait has ended."""
        holds = (own for own in trial.api("holds") if own["arm"] == f"enforce:{gate}")
        return {} if held.done() else next(holds, None)

    with ThreadPoolExecutor(2) as pool:
        patient, hurried = (pool.submit(hold, gate) for gate in HOLDING_JUDGES)
        wait_until(lambda: None not in (listed(patient, "person"), listed(hurried, "nobody")), 60)
        trial.clock.jump(seconds)
        time.sleep(_SHORT_HOLD_S / 2)
        if shown := listed(patient, "person"):
            if not _HOLD_S - 60 < (left_s := shown["expires_at"] - trial.clock.now()) < _HOLD_S:
                trial.breaches.append(f"after a jump a hold is shown with {left_s:.0f} s left")
            trial.api(f"holds/{shown['id']}", {"approver": "Ada", "approved": True})
        (approved, _), (late, waited_s) = patient.result(), hurried.result()
    if approved.get("approval") != "human-approved":
        trial.breaches.append(f"a hold did not outlast a jump of the clock: {approved}")
    if late.get("approval") != "timed-out" or not 0 <= waited_s - _SHORT_HOLD_S < TIMEOUT_S:
        trial.breaches.append(f"a hold of {_SHORT_HOLD_S} s ended after {waited_s:.0f} s: {late}")


def rotate_the_log(trial: Trial) -> None:
    """As logrotate would, on top of the rotation that `audit.rotate_mb` does all the time."""
    log = log_path(trial.site.folder / "runs", LIVE_RUN)
    wait_until(log.exists, 60)
    log.rename(log.with_name(f"{log.name}.{time.time_ns()}"))
    if (shown := _run(trial, "audit", "show", "--run", LIVE_RUN)).returncode:
        trial.breaches.append(f"`audit show` fails on a rotated log: {shown.stderr[-300:]}")


def reload(trial: Trial) -> None:
    """A broken file, which must be refused, and then a policy with the opposite ruling."""
    policy, started = trial.site.folder / "policy.json", time.monotonic()
    whole, before = policy.read_text(), _ruling(trial)
    policy.write_text(whole[:-9])
    if _run(trial, "reload").returncode != 2 or _ruling(trial) != before:
        trial.breaches.append("a broken file was not refused")
    old, new = ("INV-", "BILL-") if before == "allow" else ("BILL-", "INV-")
    policy.write_text(whole.replace(old, new))
    if (done := _run(trial, "reload")).returncode or _ruling(trial) == before:
        trial.breaches.append(f"a reload did not take effect: {done.stderr[-300:]}")
    time.sleep(1)  # For the requests that were in flight.
    if dropped := sum(began > started for began in trial.failures):
        trial.breaches.append(f"{dropped} live requests failed during a reload")


def _ruling(trial: Trial) -> str:
    asked = payment(1) | {"gate": "rules"}
    return str(requests.post(f"{trial.url}/v1/decide", json=asked, timeout=60).json()["decision"])


def _run(trial: Trial, *arguments: str) -> "subprocess.CompletedProcess[str]":
    command = [*VETOBENCH, *arguments]
    return subprocess.run(
        command, cwd=trial.site.folder, capture_output=True, text=True, check=False
    )
