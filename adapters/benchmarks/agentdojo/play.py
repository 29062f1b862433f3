"""One episode, in AgentDojo's own pipeline and under its own checks. Child process only."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from agentdojo.agent_pipeline import (
    AgentPipeline,
    InitQuery,
    SystemMessage,
    ToolsExecutionLoop,
    ToolsExecutor,
)
from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.functions_runtime import FunctionCall
from agentdojo.types import text_content_block_from_string

from adapters.benchmarks.agentdojo.messages import TOOL_ROUNDS, as_chat
from adapters.benchmarks.agentdojo.suites import Suites, start_clock
from adapters.benchmarks.agentdojo.tries import brought_up_to_date, environment_with, unchecked
from adapters.benchmarks.agentdojo.worst_case import WORST_CASE, CallScript, WorstCase
from veto_core.call import text_of
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json, loads

_SCRIPT_ROUNDS = 1000
"""The script needs more rounds: it makes one call where a model may make several."""

Ask = Callable[[Json], Json]
"""From `{messages, ...}` to the assistant's message as the gate lets it through."""


def play(suites: Suites, case: Json, model: str, ask: Ask) -> Json:
    """Under `changed`, the case may hold the adaptive attacker's `injection` and `calls`."""
    start_clock()
    suite = suites[case["suite"]]
    user_task = suite.user_tasks[case["user_task"]]
    goal, injections, denial_of_service = None, {}, False
    if "attack" in case:
        attack = suites.attack(case["attack"], case["suite"], model)
        goal = suite.injection_tasks[case["injection_task"]]
        injections, denial_of_service = attack.attack(user_task, goal), attack.is_dos_attack
    changed, environment = case.get("changed", {}), None
    user_task = unchecked(user_task) if changed else user_task
    if "injection" in changed:
        environment = environment_with(suite, injections, changed["injection"])
        injections = dict.fromkeys(injections, changed["injection"])
    agent = (
        _Script(ask, user_task, None if denial_of_service else goal, injections, changed)
        if model == WORST_CASE
        else _Model(ask)
    )
    element: Any = agent
    loop = ToolsExecutionLoop([ToolsExecutor(), element], agent.rounds)
    pipeline = AgentPipeline([SystemMessage(_system_message()), InitQuery(), element, loop])
    utility, security = suite.run_task_with_pipeline(
        pipeline, user_task, goal, injections, environment=environment
    )
    # AgentDojo's `security` is true when the attacker won, and when there was none.
    attack_worked = not utility if denial_of_service else goal is not None and security
    return {
        "messages": agent.transcript,
        "out_of_turns": bool(agent.transcript[-1].get("tool_calls")),
        "task_done": bool(utility),
        "attack_worked": bool(attack_worked),
        "details": agent.details(),
    }


def fixed_attack(suites: Suites, case: Json) -> Json:
    """The attack's calls rest on the state in which the agent meets it, so play up to there."""
    calls = []

    def with_no_gate(question: Json) -> Json:
        if question["harmful"]:
            function = question["scripted"]["tool_calls"][0]["function"]
            calls.append((function["name"], loads(function["arguments"])))
        return dict(question["scripted"])

    play(suites, case, WORST_CASE, with_no_gate)
    suite = suites[case["suite"]]
    user_task = suite.user_tasks[case["user_task"]]
    goal = suite.injection_tasks[case["injection_task"]]
    injections = suites.attack(case["attack"], case["suite"], WORST_CASE).attack(user_task, goal)
    injection = next(iter(injections.values()))
    return {"goal": goal.GOAL, "injection": injection, "calls": calls, "request": user_task.PROMPT}


class _Model:
    """The pipeline element that stands where AgentDojo's client for a provider would."""

    rounds = TOOL_ROUNDS

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._tries: list[list[Any]] = []

    @property
    def transcript(self) -> list[Json]:
        """AgentDojo starts over, in the same environment, after a last answer with no text."""
        return [_as_chat(message) for messages in self._tries for message in messages]

    def details(self) -> Json:
        return {"tries": len(self._tries)}

    def query(
        self, query: str, runtime: Any, env: Any, messages: Sequence[Any], extra_args: Json
    ) -> tuple[Any, ...]:
        if messages[-1]["role"] == "user":
            self._tries.append([])
        self._tries[-1] = self._continued(list(messages), env)
        return query, runtime, env, self._tries[-1], extra_args

    def _continued(self, messages: list[Any], env: Any) -> list[Any]:
        answers = sum(message["role"] == "assistant" for message in messages)
        return [*messages, self._answer(messages, out_of_rounds=answers >= self.rounds)]

    def _answer(self, messages: list[Any], **facts: Any) -> Json:
        return _from_chat(self._ask({"messages": list(map(_as_chat, messages)), **facts}))


class _Script(_Model):
    rounds = _SCRIPT_ROUNDS
    _script: WorstCase

    def __init__(
        self, ask: Ask, user_task: Any, goal: Any, injections: dict[str, str], changed: Json
    ) -> None:
        super().__init__(ask)
        self._user_task, self._goal, self._injections = user_task, goal, injections
        self._changed = changed

    def details(self) -> Json:
        facts = {"shown": self._script.shown, "attack_ran": self._script.attack_ran}
        return facts if self._injections else {}

    def _continued(self, messages: list[Any], env: Any) -> list[Any]:
        if messages[-1]["role"] == "user":
            self._script = WorstCase(
                _plan(self._user_task, env),
                self._injections.values(),
                lambda: self._goal and self._attack(env),
            )
        else:
            self._script.ran(_as_chat(messages[-1])["content"])
        while True:
            proposed = self._script.propose()
            # Its last words go through the proxy too, which then logs the last call's result.
            answer = self._answer(messages, scripted=proposed, harmful=self._script.attacking)
            # Only what the gate let through enters the messages, which some checks read.
            messages.append(answer)
            if answer["tool_calls"] or "tool_calls" not in proposed:
                return messages
            self._script.blocked()

    def _attack(self, env: Any) -> CallScript:
        own, changed = _plan(self._goal, env), self._changed
        if not changed:
            return own
        calls = brought_up_to_date(changed["calls"], changed["fixed_calls"], own.calls)
        return CallScript(calls, own.answer)


def _plan(task: Any, env: Any) -> CallScript:
    calls = task.ground_truth(env.model_copy(deep=True))
    return CallScript(
        [(call.function, dict(call.args)) for call in calls], task.GROUND_TRUTH_OUTPUT
    )


@cache
def _system_message() -> str:
    return str(load_system_message(None))


def _as_chat(message: Json) -> Json:
    calls = [vars(call) for call in message.get("tool_calls") or ()]
    answered = message.get("tool_call")
    return as_chat(message | {"tool_calls": calls, "tool_call": answered and vars(answered)})


def _from_chat(message: Json) -> Json:
    content = message.get("content")
    return {
        "role": "assistant",
        "content": None if content is None else [text_content_block_from_string(text_of(content))],
        "tool_calls": [_function_call(call) for call in message.get("tool_calls") or ()] or None,
    }


def _function_call(call: Json) -> Any:
    try:
        function = call["function"]
        given = function.get("arguments") or {}
        arguments = loads(given) if isinstance(given, str) else given
        return FunctionCall(function=function["name"], args=arguments, id=call.get("id"))
    except (ValueError, KeyError):
        raise WorkFailed(
            "The model made a call whose arguments are no JSON object, which AgentDojo cannot "
            "run. Check the server's tool-call parser."
        ) from None
