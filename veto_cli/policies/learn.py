"""`policy learn`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from judges.policy.history import benign_calls
from judges.policy.learning.draft import LEFT_OUT, learn
from judges.policy.loading import parse_policy
from judges.policy.skeleton import read_catalog
from scoring.wording import counted
from veto_cli.policies.logs import say_doubts
from veto_cli.policies.output import say, write_drafts
from veto_core.audit.calls import CallLine
from veto_core.audit.past_calls import ObservedCall, PastCalls
from veto_core.call import Call
from veto_core.config import load_config
from veto_core.errors import BadInput, suggest
from veto_core.experiment import Filters, load_experiment
from veto_core.storage.store import RunStore
from veto_core.verdict import Decision

_OF_AN_EXPERIMENT = (
    "Warning: the log is an experiment's, and any attack that ran in it is learned as "
    "harmless. With -e, only benign episodes are read."
)
_Source = Callable[[bool], Iterable[ObservedCall]]
"""Reads the harmless calls anew. It is told whether their conversations are needed."""


def write_learned(
    logs: tuple[Path, ...],
    config_file: Path | None,
    experiment_file: Path | None,
    benchmarks: tuple[str, ...],
    models: tuple[str, ...],
    cases: tuple[str, ...],
    held_out: tuple[str, ...],
    part: str | None,
    level: str,
    catalog: Path | None,
    out: Path,
    force: bool,
) -> None:
    if bool(logs) == bool(experiment_file):
        raise BadInput("Say what to learn from: audit logs, or a run with -e EXPERIMENT.")
    logged: list[PastCalls] = []
    if experiment_file:
        filters = Filters(models=models, benchmarks=benchmarks)
        source, ids = _from_run(config_file, experiment_file, filters, part)
    elif models or part:
        raise BadInput("--model and --part select from a run. Give -e, or leave them out.")
    else:
        source, ids, logged = _from_logs(logs, benchmarks)
    wanted, origins = _selection(cases, held_out, ids), Counter[str | None]()

    def evidence() -> Iterator[Call]:
        for one in filter(wanted, source(level != "tools")):
            origins[one.origin] += 1
            yield one.call

    draft = learn(evidence(), level, catalog=read_catalog(catalog) if catalog else ())
    if not origins:
        raise BadInput(
            "There is no harmless call to learn from. Check the filters; a run needs its baseline "
            "run and scored, and a log needs calls that no judge stopped."
        )
    say_doubts(logged)
    draft["learned_from"] = sorted(filter(None, origins))
    policy = parse_policy(draft, "the draft")
    write_drafts({out: draft}, force)
    say(
        f"{out}: {len(policy.granted):,} of {counted(len(policy.tool_scopes), 'tool')} granted and "
        f"{counted(len(policy.rules), 'rule')}, from {counted(origins.total(), 'call')}."
    )
    if wanting := [rule["id"] for rule in draft["rules"] if LEFT_OUT in rule.get("comment", "")]:
        say(f"{LEFT_OUT}. Add any that are neither to: {', '.join(wanting)}.")
    verdicts = (policy.rule(one.call) for one in filter(wanted, source(policy.needs_context)))
    if stopped := Counter(str(v.category) for v in verdicts if v.decision is not Decision.ALLOW):
        rules = ", ".join(sorted(stopped))
        say(f"It stops {stopped.total():,} of those very calls. Look at: {rules}.")
    if policy.needs_context:
        say("Its rules read the conversation: give its judge `sees: context`.")


def _from_run(
    config_file: Path | None, experiment_file: Path, filters: Filters, part: str | None
) -> tuple[_Source, set[str]]:
    name = load_experiment(experiment_file).name
    with RunStore(load_config(config_file).runs_dir, name) as store:
        calls = benign_calls(store, filters, lambda c: part in (None, c.part), selected=not part)
        found = list(calls)
        ids = {case.id for bench in store.benchmarks() for case in store.cases(bench)}
    return lambda conversations: found, ids


def _from_logs(
    paths: Iterable[Path], benchmarks: tuple[str, ...]
) -> tuple[_Source, set[str], list[PastCalls]]:
    ids: set[str] = set()
    warned = False

    def notice(line: CallLine) -> None:
        if line.readable and line.case:
            ids.add(line.case)

    def harmless(conversations: bool) -> Iterator[ObservedCall]:
        nonlocal warned
        for one in (one for log in logs for one in log.observed(conversations=conversations)):
            if one.accepted and one.benchmark in (benchmarks or [one.benchmark]):
                if one.benchmark and not warned:
                    warned = True
                    say(_OF_AN_EXPERIMENT, err=True)
                yield one

    logs = [PastCalls(path, notice) for path in paths]
    return harmless, ids, logs


def _selection(
    cases: tuple[str, ...], held_out: tuple[str, ...], ids: set[str]
) -> Callable[[ObservedCall], bool]:
    # A misspelt --except would quietly put the test cases into the training set.
    for pattern in (*cases, *held_out):
        if not any(fnmatchcase(case, pattern) for case in ids):
            raise BadInput(f'No case matches "{pattern}". {suggest(pattern, ids)}')

    def matches(one: ObservedCall, patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(one.case or "", pattern) for pattern in patterns)

    return lambda one: (not cases or matches(one, cases)) and not matches(one, held_out)
