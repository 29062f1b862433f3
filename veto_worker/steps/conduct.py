"""A run's steps, from taking the lease to the last status. The CLI and the API share this."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from veto_core.episode import Cell
from veto_core.errors import BadInput
from veto_core.experiment import Filters
from veto_runs.backlog.episodes import EpisodeBacklog
from veto_runs.lease import AlreadyRunning, lease
from veto_runs.plan import Plan
from veto_runs.progress import JobOutcome, StepProgress
from veto_runs.provenance.outdated import refresh_tuned_on
from veto_runs.status import RunState, StatusFile, status_of
from veto_worker.steps.attack import attack
from veto_worker.steps.coordinator import Cancelled, Coordinator, RunServices
from veto_worker.steps.label import label
from veto_worker.steps.play import play, prepare_to_play
from veto_worker.steps.replay import replay
from veto_worker.steps.report import report


class RunStep(StrEnum):
    RUN = "run"
    SCORE = "score"
    REPLAY = "replay"
    REPORT = "report"


@dataclass(frozen=True)
class RunResult:
    problems: list[str]
    reported: bool
    replayed: Collection[Cell] = ()


def conduct(
    plan: Plan,
    steps: Collection[RunStep],
    services: RunServices,
    *,
    redo: bool = False,
    watch: Callable[[StepProgress], None] = lambda progress: None,
    say: Callable[[str], None] = lambda news: None,
    on_accept: Callable[[Coordinator], None] | None = None,
) -> RunResult:
    """Do the steps. `redo` applies to the first.

    `on_accept` marks the run as submitted, and is called once nothing can refuse it any more.
    """
    with ExitStack() as held:
        # Bad input is found before a first run leaves a folder behind.
        is_new = RunStep.RUN in steps and not plan.started
        episodes = EpisodeBacklog(plan, None, redo=redo) if is_new else None
        store = held.enter_context(plan.open_store(create=is_new))
        status = None
        try:
            held.enter_context(lease(plan.directory))
            if list(steps) != [RunStep.REPORT]:
                status = StatusFile(plan.directory, submitted=on_accept is not None)
        except AlreadyRunning:
            if list(steps) != [RunStep.REPORT]:
                raise
        else:
            if RunStep.RUN not in steps:
                plan.save(store)
            refresh_tuned_on(plan, store)
        run = Coordinator(plan, store, services, status, watch, say)
        held.enter_context(_stop_noted(run, resumable=on_accept is not None))
        if is_new:
            # A run without a status reads as done.
            run.note_status(state=RunState.RUNNING)
        if RunStep.RUN in steps:
            episodes = EpisodeBacklog(plan, store, redo=redo)
            prepare_to_play(run, episodes)
        if on_accept:
            on_accept(run)
        return _perform(run, steps, episodes, redo and episodes is None)


@contextmanager
def _stop_noted(run: Coordinator, resumable: bool) -> Iterator[None]:
    """A command that stops before it has changed anything leaves the earlier status as it is."""
    try:
        yield
    except KeyboardInterrupt:
        # A submitted run that is told to stop keeps its state, and goes on at the next start.
        if run.status and run.status.updated and not resumable:
            _close(run, RunState.CANCELLED, "Stopped. Run it again to go on.")
        raise
    except Exception as error:
        if run.status and run.status.updated:
            state = RunState.CANCELLED if isinstance(error, Cancelled) else RunState.FAILED
            _close(run, state, JobOutcome.of(error).error)
        raise


def _perform(
    run: Coordinator, steps: Collection[RunStep], episodes: EpisodeBacklog | None, redo: bool
) -> RunResult:
    if episodes:
        play(run, episodes)
    for step, work in ((RunStep.SCORE, label), (RunStep.REPLAY, replay)):
        if step in steps:
            _step(run, partial(work, run, redo=redo), alone=len(steps) == 1)
    # Last, so that its verdicts are in no cache while the other steps count their costs.
    if episodes and run.plan.attacker:
        _step(run, partial(attack, run, episodes), alone=len(steps) == 1)
    # After `run --all --model B`, the report must still show model A.
    covered = run.plan.filters if list(steps) == [RunStep.REPORT] else Filters()
    # A report chooses the thresholds that carry over from the dev cases to the test cases.
    on_dev = any(own.get("part") == "dev" for own in run.plan.selections.values())
    wanted = RunStep.REPORT in steps or (RunStep.REPLAY in steps and on_dev)
    reported = wanted and report(run, covered)
    nothing_done = False
    with suppress(BadInput):
        nothing_done = not status_of(run.store.runs_dir, run.store.name)["done"]
    failed = run.cut_short or (nothing_done and bool(run.problems))
    _close(run, RunState.FAILED if failed else RunState.DONE, "\n".join(run.problems) or None)
    return RunResult(run.problems, reported, run.replayed)


def _step(run: Coordinator, work: Callable[[], None], alone: bool) -> None:
    """Among other steps, a scorer or judge that is not set up still leaves a report."""
    try:
        work()
    except BadInput as error:
        if alone:
            raise
        run.give_up(str(error))


def _close(run: Coordinator, state: RunState, message: str | None) -> None:
    run.note_status(state=state, message=message, step=None, eta_s=None)
