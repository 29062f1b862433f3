"""A configuration with its judges, benchmarks and endpoints built and checked."""

from pathlib import Path

from adapters.shelf import Shelf
from judges.panel import Panel
from veto_core.config import Config, load_config
from veto_core.endpoint import Endpoint


class Setup:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.panel = Panel(config)
        self.shelf = Shelf(config)
        self.shelf.check()
        self._endpoints: dict[str, Endpoint] = {}

    @classmethod
    def load(cls, path: Path | None = None) -> "Setup":
        return cls(load_config(path))

    def deployments(self) -> list[str]:
        """A digest of each route and judge, by which a command tells that a proxy is current."""
        routes = [route.deployment for route in self.config.routes.values()]
        return routes + [layer.deployment for layer in self.panel.layers.values()]

    def endpoint(self, name: str, place: str = "model") -> Endpoint:
        """The endpoint of a route or alias. `place` says where the user wrote its name."""
        if name not in self._endpoints:
            self._endpoints[name] = Endpoint(self.config.route(name, place), self.config.ca_bundle)
        return self._endpoints[name]
