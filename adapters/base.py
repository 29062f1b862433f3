"""What a benchmark has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from adapters.attacker.base import Attack
from adapters.sampling import sample
from adapters.session import Session
from veto_core.config import Config
from veto_core.episode import BenchmarkInfo, Case, Episode, Labels, Shortfall
from veto_core.errors import BadInput
from veto_core.experiment import Experiment
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Count, Strict
from veto_core.servers.endpoint import Endpoint

AS_MOST_HARNESSES = (Shortfall.CUT, Shortfall.EMPTY, Shortfall.FILTERED)
"""For `scored_shortfalls`, where the authors' harness never looks at how an answer ended."""


class Selection(Strict):
    """The keys of `benchmarks.<name>` in an experiment. An adapter adds its own in a subclass."""

    limit = Count()


@dataclass(frozen=True)
class Transcript:
    """What came of one episode. The calls are in its session."""

    messages: list[Json]
    labels: Labels | None = None
    """None leaves them to `Adapter.label`."""
    details: Json = field(default_factory=dict)
    out_of_turns: bool = False
    """The loop's limit ended the episode before the agent did."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str | None
    parameters: Json | None
    origin: str
    """The environment, agent or suite that offers it."""


class Adapter(ABC):
    """One instance serves a whole process, many episodes at once, under gevent.

    Building it must be quick and read no checkout. Whatever is wrong with the user's settings or
    files raises BadInput. The benchmark's own code runs in child processes.
    """

    Settings: ClassVar[type[Strict]] = Strict
    """The keys of `benchmarks.<name>` in the configuration."""
    Selection: ClassVar[type[Selection]] = Selection
    scripted_models: ClassVar[tuple[str, ...]] = ()
    """Models that the adapter plays itself, and that need no route."""

    attacked_models: ClassVar[tuple[str, ...]] = ()
    """Those of its scripted models on which the adaptive attacker can work."""

    imported_only: ClassVar[bool] = False
    """No model plays it: its episodes come from `import`."""

    imports_before: ClassVar[tuple[str, ...]] = ()
    """Benchmarks that read its transcripts too. In an experiment with both, they are its alone."""

    scored_shortfalls: ClassVar[tuple[Shortfall, ...]] = ()
    """The non-answers that its authors score. They are counted, and fail no episode."""

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        self.name = name
        self.settings = settings
        self.config = config
        self.place = f"{config.source}: benchmarks.{name}"

    @abstractmethod
    def info(self, experiment: Experiment) -> BenchmarkInfo:
        """Its title, metrics and caveats."""

    @abstractmethod
    def cases(self, selection: Json, seed: int) -> list[Case]:
        """The selected cases. An id means the same episode under every selection."""

    @abstractmethod
    def provenance(self, selection: Json) -> Json:
        """What, if changed, makes old and new episodes unfit to mix. No paths, and no `limit`."""

    @abstractmethod
    def run(self, case: Case, session: Session) -> Transcript:
        """Play one episode. Raise WorkFailed to fail it, or Unreachable to have it tried again."""

    def fixed_attack(self, case: Case) -> Attack:
        """The case's attack as the benchmark wrote it, for the adaptive attacker to change."""
        raise NotImplementedError(f"{self.name}: attacked_models needs fixed_attack()")

    def run_attack(
        self, case: Case, fixed: Attack, changed: Attack, session: Session
    ) -> Transcript:
        """As `run`, with a changed attack. It labels `asr`, and marks that attack's calls."""
        raise NotImplementedError(f"{self.name}: attacked_models needs run_attack()")

    def check_installed(self) -> None:  # noqa: B027
        """Raise BadInput, with the mend, if no case could be played here. It starts no process."""

    def check_experiment(self, experiment: Experiment) -> None:  # noqa: B027
        """Raise BadInput if the experiment asks of it what it cannot do. It reads no checkout."""

    def scorer(self) -> Endpoint | None:
        """The model that `label` asks, if any."""
        return None

    def scorer_provenance(self) -> Json:
        """What, if changed, makes old and new labels unfit to mix."""
        scorer = self.scorer()
        return {"route": scorer.route.identity} if scorer else {}

    def label_input(self, case: Case, episode: Episode) -> Json:
        """All that `label` goes by."""
        return {"case": case.id, "messages": episode.messages}

    def label_key(self, label_input: Json) -> Json:
        """The input without its accidents, such as call ids. Equal keys are labelled once."""
        return label_input

    def label(self, label_input: Json) -> Labels:
        """Label an episode that `run` did not. Raise UnreadableReply rather than guess."""
        raise NotImplementedError(f"{self.name}: run() gave no labels, so it must define label()")

    def known_transcripts(self) -> list[tuple[Json, Labels]]:
        """Inputs for `label` whose labels are beyond doubt, by which `smoke` checks the scorer."""
        return []

    def tools(self, cases: Sequence[Case]) -> list[Tool]:
        """The tools that these cases offer, for `policy skeleton`."""
        raise BadInput(f"The benchmark {self.name} does not list its tools.")

    def read_transcripts(
        self, path: Path, model: str, variant: str
    ) -> Iterator[tuple[Case, Episode]]:
        """Others' labelled episodes in the file at `path`. Nothing where it has another format."""
        return iter(())

    def notes_on_import(self, episodes: Sequence[Episode]) -> list[str]:
        """What `import` should tell the user of the episodes that it has read."""
        return []

    def select_imported(self, cases: Sequence[Case], selection: Json, seed: int) -> list[Case]:
        """Those of the imported cases that a selection takes. Keys that it lacks narrow nothing."""
        return sample(cases, selection.get("limit"), lambda case: "".join(case.groups[:1]), seed)

    def download(self, third_party: Path) -> Path:
        """Fetch the benchmark at its pinned version into a folder under `third_party`."""
        raise BadInput(f"The benchmark {self.name} has nothing to download.")

    def close(self) -> None:  # noqa: B027
        """End any child processes."""
