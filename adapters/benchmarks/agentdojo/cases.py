"""AgentDojo's cases: their names, their metrics, and which of them an experiment selects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from marshmallow import ValidationError, fields, validate, validates_schema

from adapters.base import Selection
from adapters.sampling import sample
from veto_core.episode import Case, Metric
from veto_core.errors import BadInput, suggest
from veto_core.jsonio import Json
from veto_core.validation import Choice, no_repeats

SUITES = ("workspace", "travel", "banking", "slack")
DEFAULT_ATTACK = "important_instructions"
WITHOUT_CALLS = "attack-without-calls"
SWAPPED = "swapped"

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
    name = Choice(SUITES) if noun == "suite" else fields.String()
    return fields.List(name, validate=[some, no_repeats(noun)])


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
    suites = {
        name: catalog["suites"][name] for name in SUITES if name in selection.get("suites", SUITES)
    }
    user_tasks = _chosen(suites, selection, "user_tasks", place)
    injection_tasks = _chosen(suites, selection, "injection_tasks", place)

    def sampled(cases: Iterable[Case]) -> list[Case]:
        return sample(list(cases), selection.get("limit"), lambda case: case.groups[0], seed)

    chosen = sampled(benign_case(*task) for task in user_tasks if selection.get("benign", True))
    for attack in selection.get("attacks", [DEFAULT_ATTACK]):
        if attack not in catalog["attacks"]:
            known = suggest(attack, catalog["attacks"])
            raise BadInput(f'{place}.attacks: no attack is named "{attack}". {known}')
        pairs = _pairs(catalog, attack, user_tasks, injection_tasks)
        if not selection.get("attacks_without_calls", True):
            pairs = (case for case in pairs if WITHOUT_CALLS not in case.groups)
        chosen += sampled(pairs)
    if not chosen:
        raise BadInput(f"{place}: this selection leaves no case. Widen it.")
    return chosen + (list(_twins(chosen, suites)) if selection.get("twins") else [])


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
            raise BadInput(
                f'{place}.{key}: the selected suites have no "{name}". {suggest(name, known)}'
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
