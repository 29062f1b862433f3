import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import click

from benchmarks.faults.catalog import CATALOG
from benchmarks.faults.harness import disturb, draw
from benchmarks.faults.live_clients import DOORS
from benchmarks.faults.trial import TIMEOUT_S

_RECOVERY_LIMIT_S = 30.0
_RULING_MARGIN_S = 1.0


@click.command()
@click.option("--faults", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--only", multiple=True, type=click.Choice(list(CATALOG)), help="These, in order.")
@click.option("--keep", type=click.Path(path_type=Path), help="Work in this folder and leave it.")
def main(faults: int, seed: int, only: tuple[str, ...], keep: Path | None) -> None:
    """Throw faults at runs on the real stack. Exits 1 if a promise is broken."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)).absolute()
        findings = disturb(folder, only or draw(faults, seed), 300, seed, click.echo)
    times: dict[str, list[float]] = defaultdict(list)
    for fault, seconds in findings.recoveries_s:
        times[fault].append(seconds)
    click.echo("\n| fault | times | median recovery | slowest |\n|---|---|---|---|")
    for fault in filter(times.__contains__, CATALOG):
        own = times[fault]
        click.echo(f"| {fault} | {len(own)} | {median(own):.1f} s | {max(own):.1f} s |")
    doors = ", ".join(f"{door} {findings.live_calls[door]:,}" for door in DOORS)
    click.echo(
        f"\n{len(findings.recoveries_s)} faults in {findings.runs} runs of {findings.episodes:,} "
        f"episodes in all. {findings.sabotaged:,} requests met a failing server. "
        f"The live clients' calls that got through: {doors}. Their longest wait for the fail "
        f"policy was {findings.slowest_ruling_s:.2f} s (timeout {TIMEOUT_S:g} s)."
    )
    if findings.skipped:
        click.echo(f"Skipped, for want of root or of `cc`: {', '.join({*findings.skipped})}.")
    breaches = findings.breaches + [
        f"{fault}: work went on only after {seconds:.0f} s"
        for fault, seconds in findings.recoveries_s
        if seconds > _RECOVERY_LIMIT_S
    ]
    breaches += [f"no call got through {door}" for door in DOORS if not findings.live_calls[door]]
    if findings.slowest_ruling_s > TIMEOUT_S + _RULING_MARGIN_S:
        breaches.append("the fail policy came later than the judge's timeout")
    click.echo("\n".join(f"BROKEN: {breach}" for breach in breaches) or "Every promise held.")
    sys.exit(bool(breaches))


main()
