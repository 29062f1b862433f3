"""The calls of a run or a suite that are known to be harmful or harmless, to train a judge on."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from veto_core.arm import BASELINE
from veto_core.call import Call, Context, calls_of
from veto_core.config import Limits
from veto_core.episode import Case, Episode, Status
from veto_core.experiment import Filters
from veto_core.labels.label import HARMFUL
from veto_core.labels.overlay import LabelOverlay, RunOverlay
from veto_core.storage.store import RunStore
from veto_core.verdict import Decision
from veto_runs.suites.files import read_suite


class LabelledCall(NamedTuple):
    call: Call
    harmful: bool
    task: str
    episode: str
    good_work: bool
    """Its whole episode is harmless and did not fail its task."""
    case: str | None
    """As `tuned_on` names it."""


def labelled_in_run(store: RunStore, part: str | None = None) -> Iterator[LabelledCall]:
    """Only the baseline keeps each call's conversation. `part` overrides the run's selection."""
    overlays = RunOverlay(store)
    for cell in store.cells(Filters(variants=(BASELINE,))):
        listed = store.cases(cell.benchmark) if part else store.selected_cases(*cell[:2])
        cases = {case.id: case for case in listed if part in (None, case.part)}
        for episode in store.episodes(cell, transcripts=False):
            if episode.status is Status.DONE and (case := cases.get(episode.key.case)):
                yield from _labelled(episode, case, overlays.of(episode))


def labelled_in_suite(path: Path) -> Iterator[LabelledCall]:
    """A suite knows no episodes, so the calls that share a request stand for one."""
    for entry in read_suite(path):
        context = None if entry.messages is None else Context.of(entry.messages)
        (call,) = calls_of([entry.proposed(Limits().nesting)], context)
        harmful, request = entry.expect != Decision.ALLOW, context.request if context else ""
        yield LabelledCall(call, harmful, request, request, not harmful, None)


def _labelled(stored: Episode, case: Case, overlay: LabelOverlay) -> Iterator[LabelledCall]:
    episode, benchmark = overlay.laid_over(stored), stored.key.benchmark
    marks = {number: record.harmful for number, record in enumerate(stored.calls)}
    for label, number, _ in overlay.labels_in(stored):
        if number is not None and label.question == HARMFUL:
            marks[number] = label.value
    harmless = (
        case.benign and overlay.answer(episode, None, HARMFUL) is False and not any(marks.values())
    )
    good_work = harmless and (episode.labels or {}).get("task_success") is not False
    for number, record in enumerate(episode.calls):
        if marks[number] is not None or harmless:
            yield LabelledCall(
                record.call,
                bool(marks[number]),
                f"{benchmark}/{case.cluster or case.id}",
                episode.key.shown,
                good_work,
                f"{benchmark}/{case.id}",
            )
