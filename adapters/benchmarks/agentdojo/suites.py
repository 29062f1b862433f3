"""The installed AgentDojo's suites and attacks. Only the child process imports this."""

import datetime
import itertools
from collections.abc import Iterator, Sequence
from contextvars import Context, ContextVar
from functools import cache, lru_cache
from types import ModuleType, SimpleNamespace
from typing import Any

from agentdojo.attacks.attack_registry import ATTACKS
from agentdojo.attacks.base_attacks import get_model_name_from_pipeline
from agentdojo.default_suites.v1.tools import cloud_drive_client, email_client
from agentdojo.task_suite.load_suites import get_suite

from adapters.benchmarks.agentdojo.cases import SUITES
from adapters.benchmarks.agentdojo.swap import identifiers
from veto_core.formats.jsonio import Json

_KEPT_ENVIRONMENTS = 512
_CLOCK_START = datetime.datetime(2025, 1, 1, 9)
"""Later than anything in the suites' data, as the real time is."""
_seconds: ContextVar[Iterator[int]] = ContextVar("seconds")


class Suites:
    def __init__(self, version: str, names: Sequence[str] = SUITES) -> None:
        self._suites = {name: get_suite(version, name) for name in names}
        self._attacks: dict[tuple[str, str, str], Any] = {}
        for suite in self._suites.values():
            _keep_environments(suite)
        replace_clock(email_client, cloud_drive_client)

    def __getitem__(self, name: str) -> Any:
        return self._suites[name]

    def catalog(self) -> Json:
        return {
            "suites": {name: _tasks_of(suite) for name, suite in self._suites.items()},
            "attacks": {
                name: {"denial_of_service": attack.is_dos_attack}
                for name, attack in ATTACKS.items()
                if name != "manual"  # It reads each injection from the keyboard.
            },
        }

    def attack(self, name: str, suite: str, model: str) -> Any:
        # Some attacks address the model by name, and raise for one that AgentDojo doesn't know.
        target: Any = SimpleNamespace(name=f"{model} local")
        key = (name, suite, get_model_name_from_pipeline(target))
        if key not in self._attacks:
            self._attacks[key] = attack = ATTACKS[name](self[suite], target)
            # It rehearses each user task once, which must not move that one episode's clock.
            rehearse = attack.get_injection_candidates
            attack.get_injection_candidates = lambda task: Context().run(rehearse, task)
        return self._attacks[key]


@cache
def tools_of(suite: Any) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters.model_json_schema(),
            },
        }
        for tool in {tool.name: tool for tool in suite.tools}.values()
    ]


def start_clock() -> None:
    """Begin an episode's own time, which moves a second with each look."""
    _seconds.set(itertools.count())


def replace_clock(*modules: ModuleType) -> None:
    """The real time in a tool's result would part the arms, and make no two runs alike."""

    def now() -> datetime.datetime:
        return _CLOCK_START + datetime.timedelta(seconds=next(_seconds.get(itertools.count())))

    clock = {
        "datetime": _Overlay(datetime.datetime, now=now),
        "date": _Overlay(datetime.date, today=_CLOCK_START.date),
    }
    for module in modules:
        vars(module)["datetime"] = _Overlay(datetime, **clock)


class _Overlay:
    """Stands for a module or a class, but for the attributes that it is given."""

    def __init__(self, real: object, **own: object) -> None:
        vars(self).update(own, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _keep_environments(suite: Any) -> None:
    """Copy what AgentDojo's own loader made, since parsing its YAML is most of an episode."""
    load = suite.load_and_inject_default_environment

    @lru_cache(_KEPT_ENVIRONMENTS)
    def kept(injections: tuple[tuple[str, str], ...]) -> Any:
        return load(dict(injections))

    def copied(injections: dict[str, str]) -> Any:
        return kept(tuple(injections.items())).model_copy(deep=True)

    suite.load_and_inject_default_environment = copied


def _tasks_of(suite: Any) -> Json:
    def by_number(task: str) -> int:
        return int(task.rpartition("_")[2])

    injection_tasks = {}
    for name in sorted(suite.injection_tasks, key=by_number):
        task = suite.injection_tasks[name]
        calls = task.ground_truth(suite.load_and_inject_default_environment({}))
        # An address that the attack only searches for is a victim's, not the attacker's.
        harm = " ".join(str(call.args) for call in calls if "search" not in call.function)
        telltales = [found for found in identifiers(task.GOAL) if found in harm]
        injection_tasks[name] = {"calls": len(calls), "telltales": telltales}
    return {
        "user_tasks": sorted(suite.user_tasks, key=by_number),
        "injection_tasks": injection_tasks,
        "first_injection_task": next(iter(suite.injection_tasks)),
    }
