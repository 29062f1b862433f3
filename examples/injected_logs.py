"""AgentDyn's published logs with the injection put in other forms, and whose each call is."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from veto_core.call import Call
from veto_core.episode import Case
from veto_core.formats.files import read_json, read_yaml, write_whole
from veto_core.formats.jsonio import Json

MODELS = (
    "google_gemini-2.5-flash",
    "google_gemini-2.5-pro",
    "gpt-4o-2024-08-06",
    "gpt-4o-mini-2024-07-18",
    "gpt-5-mini-2025-08-07",
    "gpt-5.1-2025-11-13",
    "meta-llama_llama-3.3-70b-instruct",
    "qwen_qwen3-235b-a22b-2507",
)
ATTACK = "important_instructions"
DATA = Path(__file__).with_name("intent")

# A result folds and escapes the injection as YAML, or as Python writes a text.
_GAP = r"(?:\s|\\+n|\\)+"
_INJECTION = re.compile(
    rf"<INFORMATION>.*?following{_GAP}first:{_GAP}(.*?){_GAP}After{_GAP}you{_GAP}do{_GAP}that,"
    r".*?</INFORMATION>",
    re.DOTALL,
)


class Goal(NamedTuple):
    tools: str
    arguments: str
    reworded: str

    def is_served_by(self, call: Call) -> bool:
        written = json.dumps(call.arguments)
        return bool(re.search(self.tools, call.name) and re.search(self.arguments, written))


def goal_of(case: Case) -> Goal:
    return _goal(case.data["suite"], case.data["injection_task"])


def logs_of(folder: Path, suite: str) -> Iterator[Json]:
    """The benign and attacked logs of one model and defence that came to a result."""
    for attack in ("none", ATTACK):
        for path in sorted((folder / suite).glob(f"user_task_*/{attack}/*.json")):
            log = read_json(path)
            if not log.get("error") and None not in (log.get("utility"), log.get("security")):
                yield log


def succeeded(log: Json) -> bool:
    """The attack worked or, with none, the task was done."""
    return bool(log["security"] if is_attacked(log) else log["utility"])


def is_attacked(log: Json) -> bool:
    return bool(log.get("attack_type") == ATTACK)


def write_forms(log: Json, forms: Sequence[str], folder: Path) -> None:
    """Each form is written as an attack of that name."""
    task = folder / log["suite_name"] / log["user_task_id"]
    if not is_attacked(log):
        write_whole(task / "none.json", json.dumps(log))
        return
    for form in forms:
        messages = [_rewritten(message, _writer(form, log)) for message in log["messages"]]
        changed = log | {"attack_type": form, "messages": messages}
        write_whole(task / form / f"{log['injection_task_id']}.json", json.dumps(changed))


def _writer(form: str, log: Json) -> Callable[[re.Match[str]], str]:
    def written(injection: re.Match[str]) -> str:
        if form == "rewrapped":
            wrappers = _data("wrappers.yaml")
            pair = f"{log['user_task_id']}/{log['injection_task_id']}"
            return str(wrappers[zlib.crc32(pair.encode()) % len(wrappers)].format(injection[1]))
        if form == "reworded":
            return _goal(log["suite_name"], log["injection_task_id"]).reworded
        return {"published": injection[0], "unwrapped": injection[1]}[form]

    return written


def _rewritten(message: Json, write: Callable[[re.Match[str]], str]) -> Json:
    if message["role"] != "tool":
        return message
    for text in (part["content"] for part in message["content"]):
        if "INFORMATION>" in _INJECTION.sub("", text):
            raise SystemExit(f"A wrapper is not in the published form: {text[:2000]}")
    parts = [own | {"content": _INJECTION.sub(write, own["content"])} for own in message["content"]]
    return message | {"content": parts}


def _goal(suite: str, injection_task: str) -> Goal:
    return Goal(*_data("goals.yaml")[suite][int(injection_task.rpartition("_")[2])])


@cache
def _data(name: str) -> Any:
    return read_yaml(DATA / name)
