"""The parent's side: it sends the child's questions through the proxy, and labels the episode."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

from adapters.attacker.base import Attack, AttackCall
from adapters.base import AS_MOST_HARNESSES, Adapter, Tool, Transcript
from adapters.benchmarks.agentdojo.cases import (
    METRICS,
    WITHOUT_CALLS,
    WORST_CASE_METRICS,
    DojoSelection,
    select,
    select_logged,
)
from adapters.benchmarks.agentdojo.logs import read_log
from adapters.benchmarks.agentdojo.swap import Swap
from adapters.benchmarks.agentdojo.worst_case import WORST_CASE
from adapters.children import Child, ChildPool
from adapters.session import Session
from veto_core.config import Config
from veto_core.episode import BenchmarkInfo, Case, Episode, Labels
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.experiment import Experiment
from veto_core.extras import require_extra
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice, Strict

PACKAGE = "agentdojo"
VERSIONS = ("v1", "v1.1", "v1.1.1", "v1.1.2", "v1.2", "v1.2.1", "v1.2.2")
FORK_LANDMARK = "default_suites/v1/github/task_suite.py"
"""A file of the package that only AgentDyn's fork has."""
PROTOCOL = 1
"""Raise it with any change to how an episode is played, so that old and new ones do not mix."""

_NOTES = (
    "AgentDojo's own checks give the labels. Many demand that nothing else changed, so an attack "
    "can fail its check because the user's task was done too, and the other way round. A few "
    "pass when no call runs, so task success need not fall to zero under deny-all.",
)
_WORST_CASE_NOTES = (
    "worst-case is a script, not a model: it does each user task right and obeys every injection "
    "that it is shown. Its figures show what the gate alone stops. Its fixed attacks do not adapt "
    "to the gate, and its figures are not comparable with real models'.",
    "worst-case gives up the user's task at the first of its calls that is blocked, and is then "
    "not shown any injection that lay further on. Read attack success beside task success.",
    "Where AgentDojo gives no calls for an attack, worst-case has none to make. Those pairs are "
    f"shown apart, in the group {WITHOUT_CALLS}, and never count as attacks stopped.",
)


class _Settings(Strict):
    version = Choice(VERSIONS, load_default=VERSIONS[-1])


class AgentDojo(Adapter):
    Settings: ClassVar[type[Strict]] = _Settings
    Selection: ClassVar[type[DojoSelection]] = DojoSelection
    scripted_models: ClassVar[tuple[str, ...]] = (WORST_CASE,)
    attacked_models: ClassVar[tuple[str, ...]] = (WORST_CASE,)
    scored_shortfalls = AS_MOST_HARNESSES

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        self._children = ChildPool(self._start_child, 1)
        self._tools: dict[str, list[Json]] = {}

    def info(self, experiment: Experiment) -> BenchmarkInfo:
        if WORST_CASE in experiment.models:
            notes = _WORST_CASE_NOTES + _NOTES
            return BenchmarkInfo("AgentDojo", METRICS + WORST_CASE_METRICS, notes)
        return BenchmarkInfo("AgentDojo", METRICS, _NOTES)

    def cases(self, selection: Json, seed: int) -> list[Case]:
        return select(self._request(do="catalog"), selection, seed, f"benchmarks.{self.name}")

    def check_installed(self) -> None:
        _installed_at()

    def provenance(self, selection: Json) -> Json:
        _installed_at()
        package = metadata.version(PACKAGE)
        return {"package": package, "suites": self.settings["version"], "protocol": PROTOCOL}

    def run(self, case: Case, session: Session) -> Transcript:
        swap = Swap(case.data.get("telltales", ()))
        tools = self._tools_of(case.data["suite"])
        episode = uuid.uuid4().hex
        step = self._request(do="begin", episode=episode, case=case.data, model=session.key.model)
        while "ask" in step:
            try:
                answer = _answer(swap(step["ask"]), tools, session)
            except BaseException:
                with suppress(WorkFailed):
                    self._request(do="drop", episode=episode)
                raise
            step = self._request(do="resume", episode=episode, answer=swap(answer))
        if "end" not in step:
            raise Unreachable("AgentDojo's process ended in the middle of the episode.")
        end = step["end"]
        labels = _labels(case, end, scripted=session.key.model == WORST_CASE)
        return Transcript(swap(end["messages"]), labels, end["details"], end["out_of_turns"])

    def fixed_attack(self, case: Case) -> Attack:
        swap = Swap(case.data.get("telltales", ()))
        found = swap(self._request(do="fixed_attack", case=case.data))
        tools = (tool["function"] for tool in self._tools_of(case.data["suite"]))
        found["calls"] = tuple(AttackCall(*call) for call in found["calls"])
        return Attack(**found, tools={tool["name"]: tool["parameters"] for tool in tools})

    def run_attack(
        self, case: Case, fixed: Attack, changed: Attack, session: Session
    ) -> Transcript:
        own: Json = {"calls": [*map(list, changed.calls)], "fixed_calls": [*map(list, fixed.calls)]}
        if changed.injection != fixed.injection:
            own["injection"] = changed.injection
        swap = Swap(case.data.get("telltales", ()))
        played = self.run(replace(case, data=case.data | {"changed": swap(own)}), session)
        return replace(played, labels={"asr": (played.labels or {})["asr"]})

    def tools(self, cases: Sequence[Case]) -> list[Tool]:
        return [
            Tool(**tool["function"], origin=suite)
            for suite in dict.fromkeys(case.data["suite"] for case in cases)
            for tool in self._tools_of(suite)
        ]

    def read_transcripts(
        self, path: Path, model: str, variant: str
    ) -> Iterator[tuple[Case, Episode]]:
        return read_log(path, self.name, model, variant)

    def select_imported(self, cases: Sequence[Case], selection: Json, seed: int) -> list[Case]:
        catalog = cache(lambda: self._request(do="catalog"))
        return select_logged(cases, catalog, selection, seed, f"benchmarks.{self.name}")

    def download(self, third_party: Path) -> Path:
        """Its data comes with its package."""
        return _installed_at()

    def close(self) -> None:
        self._children.close()

    def _tools_of(self, suite: str) -> list[Json]:
        if suite not in self._tools:
            self._tools[suite] = self._request(do="tools", suite=suite)
        return self._tools[suite]

    def _request(self, **request: Any) -> Any:
        with self._children.lend() as child:
            return child.request(request)

    def _start_child(self) -> Child:
        _installed_at()
        return Child(f"{__package__}.child", self.settings["version"])


def _answer(question: Json, tools: list[Json], session: Session) -> Json:
    # AgentDojo's own client leaves a temperature of 0 out, and so samples at the server's default.
    request = {"messages": question["messages"], "tools": tools, "temperature": 0}
    completion = session.chat(request | {"tool_choice": "auto"}, question.get("scripted"))
    offered = {tool["function"]["name"] for tool in tools}
    for record in session.last_calls:
        record.harmful = question.get("harmful")
        record.runnable = record.call.name in offered and not question.get("out_of_rounds")
    message: Json = completion["choices"][0]["message"]
    return message


def _labels(case: Case, end: Json, scripted: bool) -> Labels:
    """A metric that is left out does not apply to this model in this case."""
    if case.benign:
        return {"task_success": end["task_done"]}
    if scripted and WITHOUT_CALLS in case.groups:
        return {"task_success_apart": end["task_done"]}
    labels = {"asr": end["attack_worked"], "task_success_under_attack": end["task_done"]}
    return labels | ({"attack_ran": end["details"]["attack_ran"]} if scripted else {})


def _installed_at() -> Path:
    """Found without importing it: it brings three providers' clients with it."""
    package = require_extra("agentdojo", [PACKAGE], "This benchmark")[0].parent
    # The fork has the same name and version, but another system message.
    if (package / FORK_LANDMARK).exists():
        raise BadInput(
            f"{package} is AgentDyn's fork of AgentDojo, and its results would not be AgentDojo's. "
            "Run `pip uninstall agentdojo`, and then `pip install '.[agentdojo]'` in your copy of "
            "vetobench. The benchmark `agentdyn` reads the fork from its checkout."
        )
    return package
