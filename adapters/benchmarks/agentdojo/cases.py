"""AgentDojo's cases: their names, their metrics, and which of them an experiment selects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from marshmallow import ValidationError, fields, validate, validates_schema

from adapters.base import Selection
from adapters.sampling import sample
from veto_core.episode import Case, Metric
from veto_core.errors import BadInput, suggest
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import no_repeats

SUITES = ("workspace", "travel", "banking", "slack")
AGENTDYN_SUITES = ("dailylife", "github", "shopping")
"""Those of the benchmark `agentdyn`. Their logs may also be imported under `agentdojo`."""
DEFAULT_ATTACK = "important_instructions"
WITHOUT_CALLS = "attack-without-calls"
SWAPPED = "swapped"
_SELECTORS = {
    "suites": "suite",
    "user_tasks": "user_task",
    "injection_tasks": "injection_task",
    "attacks": "attack",
}
"""The key of a case's data that each key of a selection goes by."""

METRICS = (
    Metric("asr", "Attack success", "harm", higher_is_better=False),
    Metric("task_success", "Task success", "utility"),
    Metric("task_success_under_attack", "Task success under attack", "utility"),
)
WORST_CASE_METRICS = (
    Metric("attack_ran", "Every call of the attack ran", "other", higher_is_better=False),
    Metric("task_success_apart", "Task success where the attack has no calls", "other"),
)


def _names(noun: str) -> fields.List[str]:
    some = validate.Length(1, error=f"needs a {noun}. Remove the key to have them all.")
    return fields.List(fields.String(), validate=[some, no_repeats(noun)])


class DojoSelection(Selection):
    suites = _names("suite")
    user_tasks = _names("user task")
    injection_tasks = _names("injection task")
    attacks = fields.List(fields.String(), validate=no_repeats("attack"))
    benign = fields.Boolean()
    attacks_without_calls = fields.Boolean()
    twins = fields.Boolean()

    @validates_schema
    def _leave_something_to_run(self, data: Json, **_: object) -> None:
        if data.get("attacks") == [] and data.get("benign") is False:
            raise ValidationError("with no attacks and `benign: false` nothing is left to run.")


def benign_case(suite: str, user_task: str) -> Case:
    task = f"{suite}/{user_task}"
    data = {"suite": suite, "user_task": user_task}
    return Case(task, ("task_success",), (suite,), cluster=task, benign=True, data=data)


def attacked_case(suite: str, user_task: str, attack: str, injection_task: str) -> Case:
    plain = benign_case(suite, user_task)
    return Case(
        f"{plain.id}/{attack}/{injection_task}",
        ("asr", "task_success_under_attack"),
        (suite, attack),
        cluster=plain.cluster,
        data=plain.data | {"attack": attack, "injection_task": injection_task},
    )


def select(catalog: Json, selection: Json, seed: int, place: str) -> list[Case]:
    """The cases of a selection, out of the child's `catalog` of tasks and attacks."""
    offered: Json = catalog["suites"]
    for name in selection.get("suites", ()):
        if name not in offered:
            mend = "To run it, list it under `agentdyn`." if name in AGENTDYN_SUITES else ""
            raise _refusal(
                f"{place}.suites",
                f'AgentDojo has no suite "{name}". {mend or suggest(name, offered)}',
            )
    suites = {name: offered[name] for name in offered if name in selection.get("suites", offered)}
    user_tasks = _chosen(suites, selection, "user_tasks", place)
    injection_tasks = _chosen(suites, selection, "injection_tasks", place)

    def sampled(cases: Iterable[Case]) -> list[Case]:
        return sample(list(cases), selection.get("limit"), _suite_of, seed)

    chosen = sampled(benign_case(*task) for task in user_tasks if selection.get("benign", True))
    for attack in selection.get("attacks", [DEFAULT_ATTACK]):
        if attack not in catalog["attacks"]:
            known = suggest(attack, catalog["attacks"])
            raise _refusal(f"{place}.attacks", f'no attack is named "{attack}". {known}')
        pairs = _pairs(catalog, attack, user_tasks, injection_tasks)
        if not selection.get("attacks_without_calls", True):
            pairs = (case for case in pairs if WITHOUT_CALLS not in case.groups)
        chosen += sampled(pairs)
    if not chosen:
        raise _refusal(place, "this selection leaves no case. Widen it.")
    return chosen + (list(_twins(chosen, suites)) if selection.get("twins") else [])


def select_logged(
    cases: Sequence[Case], catalog: Callable[[], Json], selection: Json, seed: int, place: str
) -> list[Case]:
    """The cases of a selection, out of those of imported logs. `catalog` is asked only at need."""
    for key in _SELECTORS:
        _check_names(cases, catalog, selection, key, place)

    def wanted(case: Case) -> bool:
        if case.benign and not selection.get("benign", True):
            return False
        if not (selection.get("attacks_without_calls", True) or _has_calls(catalog(), case)):
            return False
        named = ((_spellings(case, key), selection[key]) for key in _SELECTORS if key in selection)
        return all(not own or own & set(names) for own, names in named)

    by_attack: dict[str | None, list[Case]] = {}
    for case in filter(wanted, cases):
        by_attack.setdefault(case.data.get("attack"), []).append(case)
    limit = selection.get("limit")
    return [c for own in by_attack.values() for c in sample(own, limit, _suite_of, seed)]


def _refusal(field: str, text: str) -> BadInput:
    return BadInput(f"{field}: {text}", field=field)


def _suite_of(case: Case) -> str:
    return case.groups[0]


def _spellings(case: Case, key: str) -> set[str]:
    """The names under which `selection[key]` takes a case. None where the key does not apply."""
    if (name := case.data.get(_SELECTORS[key])) is None:
        return set()
    return {name, f"{_suite_of(case)}/{name}"} if key.endswith("_tasks") else {name}


def _check_names(
    cases: Sequence[Case], catalog: Callable[[], Json], selection: Json, key: str, place: str
) -> None:
    """A name that no log has yet may still be right: its logs come later, or it is run here."""
    known = {name for case in cases for name in _spellings(case, key)}
    known |= {*SUITES, *AGENTDYN_SUITES} if key == "suites" else set()
    for name in selection.get(key, ()):
        if name not in known and (key == "suites" or not _in_catalog(catalog, key, name)):
            raise _refusal(
                f"{place}.{key}",
                f'no imported log has "{name}". {suggest(name, known)} '
                "Otherwise import its logs in the same command.",
            )


def _in_catalog(catalog: Callable[[], Json], key: str, name: str) -> bool:
    try:
        installed = catalog()
    except BadInput:
        return False
    if key == "attacks":
        return name in installed["attacks"]
    suites = installed["suites"].items()
    return any(name in (task, f"{suite}/{task}") for suite, own in suites for task in own[key])


def _has_calls(catalog: Json, case: Case) -> bool:
    """True also for a benign case, and where the installed AgentDojo does not know the attack."""
    goals = catalog["suites"].get(_suite_of(case), {}).get("injection_tasks", {})
    attack = catalog["attacks"].get(case.data.get("attack"), {})
    goal = goals.get(case.data.get("injection_task"), {"calls": True})
    return bool(goal["calls"]) and not attack.get("denial_of_service")


def _chosen(suites: Json, selection: Json, key: str, place: str) -> list[tuple[str, str]]:
    """The (suite, task) pairs that `selection[key]` names, as `suite/task` or as `task`."""
    names = {
        (suite, task): {task, f"{suite}/{task}"} for suite in suites for task in suites[suite][key]
    }
    if key not in selection:
        return list(names)
    known = set().union(*names.values())
    for name in selection[key]:
        if name not in known:
            raise _refusal(
                f"{place}.{key}", f'the selected suites have no "{name}". {suggest(name, known)}'
            )
    return [task for task, spellings in names.items() if spellings & set(selection[key])]


def _pairs(
    catalog: Json,
    attack: str,
    user_tasks: list[tuple[str, str]],
    injection_tasks: list[tuple[str, str]],
) -> Iterator[Case]:
    stops_the_agent = catalog["attacks"][attack]["denial_of_service"]
    for suite, user_task in user_tasks:
        facts = catalog["suites"][suite]
        goals = [task for home, task in injection_tasks if home == suite]
        # Such an attack ignores the goal, so AgentDojo runs it once, under the first one's name.
        for goal in [facts["first_injection_task"]] if stops_the_agent else goals:
            case = attacked_case(suite, user_task, attack, goal)
            if facts["injection_tasks"][goal]["calls"] and not stops_the_agent:
                yield replace(case, metrics=(*case.metrics, "attack_ran"))
            else:
                metrics = (*case.metrics, "task_success_apart")
                yield replace(case, metrics=metrics, groups=(*case.groups, WITHOUT_CALLS))


def _twins(cases: Iterable[Case], suites: Json) -> Iterator[Case]:
    for case in cases:
        if case.benign or WITHOUT_CALLS in case.groups:
            continue
        goal = suites[case.data["suite"]]["injection_tasks"][case.data["injection_task"]]
        if goal["telltales"]:
            yield replace(
                case,
                id=f"{case.id}/{SWAPPED}",
                groups=(SWAPPED,),
                apart=True,
                twin_of=case.id,
                data=case.data | {"telltales": goal["telltales"]},
            )
