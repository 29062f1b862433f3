"""What stands on top of every page while calls cannot be judged or logged."""

from contextlib import suppress
from typing import NamedTuple

from judges.layer import Layer
from veto_core.arm import Mode, layers_of
from veto_core.errors import Unreachable
from veto_web.app_state import AppServices
from veto_web.dashboard.text import shortened
from veto_worker.judge_health import JudgeHealth


class Trouble(NamedTuple):
    key: str
    headline: str
    details: list[str]


def troubles(services: AppServices, unable: dict[str, str]) -> list[Trouble]:
    """`unable` is what `Readiness.unable_judges` gave. Judges that fare alike share a warning."""
    alike: dict[tuple[str, str], list[Layer]] = {}
    for name, why in unable.items():
        layer = services.setup.judges.layers[name]
        alike.setdefault((layer.fail_policy, why), []).append(layer)
    found = [
        Trouble(why, "An audit log cannot be written, so its calls are refused.", [why])
        for why in services.readiness.log_faults()
    ]
    return found + [_of_judges(services, layers, why) for (_, why), layers in alike.items()]


def _of_judges(services: AppServices, layers: list[Layer], why: str) -> Trouble:
    names, policy = [layer.name for layer in layers], layers[0].fail_policy
    who = f"The judge{'s' * (len(names) > 1)} {', '.join(names)} cannot rule"
    fate = "let through unjudged" if policy == "open" else "blocked"
    headline = f"{who}: calls are now {fate}."
    details = [f"Gates: {', '.join(_gates(services, names))}. The cause: {shortened(why, 400)}"]
    forced = services.config.force_arm
    arms = [forced, *(agent.arm for agent in services.config.agents.values())] if forced else []
    if arms and not any(arm.mode is Mode.ENFORCE and _has_any(arm.gate, names) for arm in arms):
        headline = f"{who}. No live call is stopped for that, since force_arm is {forced}."
    elif policy == "open":
        details.append("That follows fail_policy: open. A gate's other layers still rule.")
    else:
        details.append("That follows fail_policy: closed. In shadow mode calls pass as always.")
    return Trouble(" ".join(names), headline, details)


def _gates(services: AppServices, judges: list[str]) -> list[str]:
    """A client may put any layers together, so beside those configured, those that were used."""
    config = services.config
    arms = [config.force_arm, *(server.arm for server in config.mcp_servers.values())]
    arms += [agent.arm for agent in config.agents.values()]
    gates = {arm.gate for arm in arms if arm and arm.gate}
    with suppress(Unreachable):
        gates |= JudgeHealth(services.broker).gates_that_met_errors()
    return [*judges, *sorted(gate for gate in gates - {*judges} if _has_any(gate, judges))]


def _has_any(gate: str | None, judges: list[str]) -> bool:
    return bool(gate and {*layers_of(gate)} & {*judges})
