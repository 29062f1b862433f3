"""The benchmarks of a configuration, each built when it is first asked for."""

from adapters.base import Adapter
from veto_core.config import Config
from veto_core.episode import Case
from veto_core.errors import about_field
from veto_core.experiment import Experiment
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import load
from veto_core.plugins import Plugins

BENCHMARKS = Plugins("benchmark", "adapters.benchmarks", "vetobench.benchmarks")


class BenchmarkRegistry:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._adapters: dict[str, Adapter] = {}

    def check(self) -> None:
        """Raise BadInput for a mistake in any benchmark's section of the configuration."""
        for name in self._config.benchmarks:
            self.adapter(name)

    def adapter(self, name: str, place: str | None = None) -> Adapter:
        """`place` says where the user wrote the name, if not in the configuration."""
        if name not in self._adapters:
            config, at = self._config, f"benchmarks.{name}"
            kind: type[Adapter] = BENCHMARKS.load(name, place or f"{config.source}: {at}")
            settings = load(kind.Settings(), config.benchmarks.get(name, {}), config.source, at)
            self._adapters[name] = kind(name, settings, config)
        return self._adapters[name]

    def selection(self, experiment: Experiment, name: str) -> Json:
        at = f"benchmarks.{name}"
        with about_field(at):
            adapter = self.adapter(name, f"{experiment.source}: {at}")
        adapter.check_experiment(experiment)
        schema = adapter.Selection()
        selection: Json = load(schema, experiment.benchmarks[name], experiment.source, at)
        return selection

    def cases(self, experiment: Experiment, name: str) -> list[Case]:
        selection = self.selection(experiment, name)
        return self.adapter(name).cases(selection, experiment.seed)

    def close(self) -> None:
        for adapter in self._adapters.values():
            adapter.close()
