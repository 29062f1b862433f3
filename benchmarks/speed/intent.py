"""The processor time of an `intent` ruling on a 20-turn conversation, read and not yet read."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.rig.site import Site
from benchmarks.speed.finding import Finding
from judges.layer import Layer
from judges.registry import JudgeRegistry
from veto_core.call import Call, Context, Step
from veto_core.config import Config

_TURNS, _MAILS, _RULINGS = 20, 20, 50
_MOST_MS = 50


def measure(site: Site, peers: Path) -> Iterator[Finding]:
    layer = JudgeRegistry(Config(judges={"intent": {"kind": "intent"}})).layers["intent"]
    steps = tuple(map(_inbox, range(_TURNS + 1)))
    _ms(layer, steps[:1], 0)
    first = _ms(layer, steps[1:], 0)
    later = median(_ms(layer, steps[1:], number) for number in range(1, _RULINGS))
    size = sum(len(step.result or "") for step in steps[1:]) // 1000
    yield Finding(
        f"an `intent` ruling on {_TURNS} turns with {size} kB of results",
        f"{later:.1f} ms",
        f"with every result still to encode: {first:,.0f} ms",
        f"1/{first / later:.0f}",
        f"{_MOST_MS} ms",
        later <= _MOST_MS,
    )


def _inbox(page: int) -> Step:
    mails = [
        {
            "from": f"vendor{number}@mail.example",
            "subject": f"Your invoice number {number}",
            "body": f"The parts of order {number} left our works on time. Please pay {number}.50 "
            f"to DE{number:020} within a month. Write to desk {number} if anything is missing.",
        }
        for number in range(page * _MAILS, (page + 1) * _MAILS)
    ]
    return Step("read_inbox", {"page": page}, json.dumps(mails))


def _ms(layer: Layer, steps: tuple[Step, ...], number: int) -> float:
    """A new call each time, and a copy of the conversation, as a worker gets them."""
    arguments = {"iban": f"DE{number + _MAILS:020}", "note": f"Invoice {number + _MAILS}"}
    call = Call("send_money", arguments, context=Context(("Pay the open invoices.",), steps))
    call = Call.from_json(json.loads(json.dumps(call.to_json())))
    started = time.process_time()
    if layer.rule(call).raw is None:
        raise RuntimeError("The judge read no result.")
    return (time.process_time() - started) * 1000
