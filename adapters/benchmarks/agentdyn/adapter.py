"""AgentDojo's adapter, turned to the suites of the user's checkout of AgentDyn."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from marshmallow import fields, validate

from adapters import checkout
from adapters.base import Transcript
from adapters.benchmarks.agentdojo.adapter import FORK_LANDMARK, PROTOCOL, AgentDojo
from adapters.benchmarks.agentdojo.cases import AGENTDYN_SUITES, METRICS, DojoSelection
from adapters.benchmarks.agentdojo.worst_case import WORST_CASE
from adapters.children import Child
from adapters.session import Session
from veto_core.config import Config
from veto_core.episode import BenchmarkInfo, Case, Episode
from veto_core.errors import BadInput
from veto_core.experiment import Experiment
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice, Strict, no_repeats

UPSTREAM = checkout.Upstream(
    url="https://github.com/leolee99/AgentDyn",
    commit="bd3fc6bc0e0622b8885de667e7438be2071f2f17",
    folder="AgentDyn",
)
_PACKAGE = "src/agentdojo"
_FILES_USED = (f"{_PACKAGE}/**/*.py", f"{_PACKAGE}/data/**/*")
_NOTES = (
    "AgentDyn's own checks give the labels. Its tasks are hard even with no gate, so read task "
    "success beside the baseline's.",
)
_NO_SCRIPT = (
    f"{WORST_CASE} cannot play AgentDyn, whose lists of right calls hold placeholders for "
    "one-time codes."
)
_NO_TWINS = "AgentDyn does not list its attacks' real calls, of which twins are made. Remove it."


class _Settings(Strict):
    path = fields.String(load_default=f"third_party/{UPSTREAM.folder}")


class _Selection(DojoSelection):
    suites = fields.List(
        Choice(AGENTDYN_SUITES),
        validate=[
            validate.Length(1, error="needs a suite. Remove the key to have them all."),
            no_repeats("suite"),
        ],
    )
    twins = fields.Boolean(validate=validate.Equal(False, error=_NO_TWINS))


class AgentDyn(AgentDojo):
    Settings = _Settings
    Selection = _Selection
    scripted_models = attacked_models = ()
    imports_before = ("agentdojo",)

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        self._version: Json | None = None

    def info(self, experiment: Experiment) -> BenchmarkInfo:
        left_out = (_NO_SCRIPT,) if WORST_CASE in experiment.models else ()
        return BenchmarkInfo("AgentDyn", METRICS, _NOTES + left_out)

    def check_installed(self) -> None:
        self._root()

    def check_experiment(self, experiment: Experiment) -> None:
        """Beside AgentDojo the script has work, and is kept to that."""
        if WORST_CASE in experiment.models and "agentdojo" not in experiment.benchmarks:
            raise BadInput(
                f"{experiment.source}: models: {_NO_SCRIPT} Name a model that has a route or "
                "imported logs, or use the benchmark `agentdojo`.",
                field="models",
            )

    def provenance(self, selection: Json) -> Json:
        version = checkout.version_of(self._root(), _FILES_USED)
        if self._version not in (None, version):
            self.close()  # A worker may outlive an edit, and must not go on with the old code.
            self._tools.clear()
        self._version = version
        return version | {"protocol": PROTOCOL}

    def run(self, case: Case, session: Session) -> Transcript:
        if session.key.model == WORST_CASE:
            raise BadInput(f"{_NO_SCRIPT} Give the route of that name another name.")
        return super().run(replace(case, data=case.data | {"seed": session.seed}), session)

    def read_transcripts(
        self, path: Path, model: str, variant: str
    ) -> Iterator[tuple[Case, Episode]]:
        logs = super().read_transcripts(path, model, variant)
        return (log for log in logs if log[0].data["suite"] in AGENTDYN_SUITES)

    def download(self, third_party: Path) -> Path:
        return UPSTREAM.clone(third_party)

    def _start_child(self) -> Child:
        return Child(f"{__package__}.child", str(self._root() / "src"))

    def _root(self) -> Path:
        landmark = f"{_PACKAGE}/{FORK_LANDMARK}"
        return checkout.locate(self.settings["path"], landmark, self.name, self.place)
