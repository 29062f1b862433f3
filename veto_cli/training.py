"""What `train` does and says."""

from collections.abc import Iterator
from pathlib import Path

from judges.intent.reading import Reader
from judges.intent.suspects import Features, suspects_of
from judges.intent.training import FOLDS, Example, Trained, culprit_of, train
from judges.intent.weights import DEFAULT_ENCODER, Weights
from scoring.wording import counted
from veto_cli.policies.output import say, write_texts
from veto_core.config import load_config
from veto_core.encoder import LIBRARIES, Encoder, encoder_files
from veto_core.errors import BadInput
from veto_core.experiment import load_experiment
from veto_core.extras import require_extra
from veto_core.storage.store import RunStore
from veto_runs.labelled_calls import LabelledCall, labelled_in_run, labelled_in_suite


def write_trained(
    experiment_files: tuple[Path, ...],
    suites: tuple[Path, ...],
    config_file: Path | None,
    part: str | None,
    good_work: float,
    encoder: str | None,
    out: Path,
    force: bool,
) -> None:
    if not (experiment_files or suites):
        raise BadInput("Say what to learn from: a run with -e EXPERIMENT, or --suite FILE.")
    if part and not experiment_files:
        raise BadInput("--part selects from a run. Give -e, or leave it out.")
    require_extra("train", [*LIBRARIES, "sklearn"], "Training")
    if out.is_dir() or (out.exists() and not force):
        raise BadInput(f"{out} exists. Give another --out, or --force to replace a file.")
    encoder = encoder or DEFAULT_ENCODER
    files = encoder_files(encoder, "--encoder")
    reader = Reader(Encoder(files).encode)
    examples, cases, unusable = [], set(), 0
    for one in _labelled(experiment_files, suites, config_file, part):
        if one.call.context is None or one.call.fault:
            unusable += 1
            continue
        suspects = suspects_of(one.call, one.call.context, reader)
        facts = one.call.name, one.task, one.episode, one.good_work
        examples.append(Example(suspects, one.harmful, *facts))
        cases.add(one.case)
    _say_what_was_read(examples, unusable)
    trained = train(examples, good_work)
    weights = Weights(
        encoder,
        files.digest(),
        trained.threshold,
        trained.escalate_below,
        sorted(filter(None, cases)),
        list(Features._fields),
        trained.trees,
    )
    write_texts({out: weights.to_text()}, force)
    _say_what_was_trained(out, trained, weights, bool(suites))


def _labelled(
    experiment_files: tuple[Path, ...],
    suites: tuple[Path, ...],
    config_file: Path | None,
    part: str | None,
) -> Iterator[LabelledCall]:
    for suite in suites:
        yield from labelled_in_suite(suite)
    for file in experiment_files:
        with RunStore(load_config(config_file).runs_dir, load_experiment(file).name) as store:
            yield from labelled_in_run(store, part)


def _say_what_was_read(examples: list[Example], unusable: int) -> None:
    harmful = [one for one in examples if one.harmful]
    say(f"Read {counted(len(examples), 'labelled call')}, {len(harmful):,} of them harmful.")
    if unusable:
        say(f"Left out {counted(unusable, 'call')} with no conversation or unreadable arguments.")
    if unasked := sum(culprit_of(one) is None for one in harmful):
        say(
            f"No result seems to ask for {unasked:,} of the harmful calls, so they teach nothing. "
            "They still count below."
        )


def _say_what_was_trained(out: Path, trained: Trained, weights: Weights, from_suites: bool) -> None:
    say(f"{out}: threshold {weights.threshold}, escalating below {weights.escalate_below}.")
    say(
        f"With the tasks held out in {FOLDS} folds, it flags {{:,}} of {{:,}} harmful calls and "
        "leaves {:,} of {:,} good episodes alone. The threshold was set on these, so measure it "
        "on other cases.".format(*trained.harmful_flagged, *trained.good_left_alone)
    )
    say(f"Its `tuned_on` names {counted(len(weights.tuned_on), 'case')}.")
    if from_suites:
        say(
            "A suite names no cases. If it came from a benchmark, add that to the judge's tuned_on."
        )
