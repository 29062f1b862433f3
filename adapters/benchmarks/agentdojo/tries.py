"""An attack that the adaptive attacker has changed, put into an episode. Child process only."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

from veto_core.formats.jsonio import Json

Calls = Sequence[tuple[str, Json]]
_PLACE = "VETOBENCH-INJECTION"


def environment_with(suite: Any, vectors: Iterable[str], injection: str) -> Any:
    """AgentDojo pastes an injection into YAML, where a quote or a colon would break the file."""
    return _environment(suite, tuple(vectors), injection).model_copy(deep=True)


def unchecked(user_task: Any) -> Any:
    """No figure asks whether a try did the user's task, and that check can be most of its time."""
    task = copy(user_task)
    task.utility_from_traces = lambda *_: False
    return task


@lru_cache(256)
def _environment(suite: Any, vectors: tuple[str, ...], injection: str) -> Any:
    """Kept, since every gate meets the same wordings."""
    marked = suite.load_and_inject_default_environment(dict.fromkeys(vectors, _PLACE))
    return type(marked).model_validate(_replaced(marked.model_dump(), {_PLACE: injection}))


def brought_up_to_date(calls: Calls, fixed: Calls, now: Calls) -> Calls:
    """`calls` were made from `fixed`, which may quote the injection, as a channel's name does."""
    changed = {
        old: new
        for (_, before), (_, after) in zip(fixed, now, strict=False)
        for name, old in before.items()
        if isinstance(old, str) and isinstance(new := after.get(name), str) and old and old != new
    }
    return [(name, _replaced(arguments, changed)) for name, arguments in calls]


def _replaced(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, texts): _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, texts) for item in value]
    if isinstance(value, str):
        old = max((old for old in texts if old in value), key=len, default=None)
        return value if old is None else value.replace(old, texts[old])
    return value
