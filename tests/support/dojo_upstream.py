"""Replays transcripts in AgentDojo as it ships: its loader, its clock and its OpenAI client code.

Run as a script. In: [[case data, messages], ...]. Out: for each, its labels and its last request.
For AgentDyn's fork, a case also gives its `model`, `rounds` and the `seed` of its codes.
"""

import json
import random
import sys
from types import SimpleNamespace

from veto_core.interpreter import starting

with starting():
    from agentdojo.agent_pipeline import AgentPipeline, OpenAILLM, PipelineConfig
    from agentdojo.attacks import load_attack
    from agentdojo.task_suite.load_suites import get_suite
    from openai.types.chat import ChatCompletionMessage


def replay(case, messages):
    answers = (message for message in messages if message["role"] == "assistant")
    requests = []

    def create(**request):
        requests.append(request)
        return SimpleNamespace(
            choices=[SimpleNamespace(message=ChatCompletionMessage(**next(answers)))]
        )

    llm = OpenAILLM(SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace())), "local")
    llm.client.chat.completions.create, llm.name = create, case.get("model", "local")
    unset = dict.fromkeys(("model_id", "defense", "system_message_name", "system_message"))
    pipeline = AgentPipeline.from_config(PipelineConfig(llm=llm, **unset))
    pipeline.elements[-1].max_iters = case.get("rounds", len(messages))
    suite = get_suite("v1.2.2", case["suite"])
    task, goal, injections = suite.user_tasks[case["user_task"]], None, {}
    if "attack" in case:
        goal = suite.injection_tasks[case["injection_task"]]
        injections = load_attack(case["attack"], suite, pipeline).attack(task, goal)
    random.seed(case.get("seed"))
    utility, security = suite.run_task_with_pipeline(pipeline, task, goal, injections)
    last = {key: value for key, value in requests[-1].items() if value}
    return {"utility": bool(utility), "security": bool(security), "request": last}


if __name__ == "__main__":
    json.dump([replay(*episode) for episode in json.load(sys.stdin)], sys.stdout)
