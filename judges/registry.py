"""All the judges of a configuration, and the gates made of them."""

from functools import lru_cache
from typing import Any

from judges.base import Judge
from judges.gate import Gate
from judges.layer import Layer
from veto_core.arm import ALLOW_ALL, DENY_ALL, layers_of
from veto_core.config import Config
from veto_core.errors import BadInput, suggest
from veto_core.formats.validation import NAME, NAME_RULE, load
from veto_core.plugins import Plugins

KINDS = Plugins("kind of judge", "judges.kinds", "vetobench.judges")
_BUILT_IN = {
    ALLOW_ALL: {"kind": "static", "decision": "allow"},
    DENY_ALL: {"kind": "static", "decision": "deny"},
}


class JudgeRegistry:
    """Builds every judge at once, so that a mistake in any shows before the first call."""

    def __init__(self, config: Config) -> None:
        for name in _BUILT_IN.keys() & config.judges.keys():
            if config.judges[name] != _BUILT_IN[name]:
                raise BadInput(f"{config.source}: judges.{name}: is built in. Rename yours.")
        listed = {**_BUILT_IN, **config.judges}
        self.layers = {name: Layer(_build(name, own, config)) for name, own in listed.items()}
        self._gate = lru_cache(maxsize=256)(self._assemble)
        if config.force_arm and config.force_arm.gate:
            self.gate(config.force_arm.gate, f"{config.source}: force_arm")
        for server in config.mcp_servers.values():
            if server.arm.gate:
                self.gate(server.arm.gate, f"{config.source}: mcp_servers.{server.name}.arm")
        for agent in config.agents.values():
            if agent.arm.gate:
                self.gate(agent.arm.gate, f"{config.source}: agents.{agent.name}.arm")

    def gate(self, name: str, place: str = "") -> Gate:
        """The gate `a+b+c`. `place` says where the user wrote it."""
        try:
            return self._gate(name)
        except BadInput as error:
            raise BadInput(f"{place}: {error}" if place else str(error)) from None

    def _assemble(self, name: str) -> Gate:
        for judge in (judges := layers_of(name)):
            if judge not in self.layers:
                raise BadInput(
                    f'no judge is named "{judge}". {suggest(judge, self.layers)} '
                    "Otherwise add it under judges."
                )
        return Gate(name, tuple(self.layers[judge] for judge in judges))


def _build(name: str, settings: Any, config: Config) -> Judge:
    place = f"{config.source}: judges.{name}"
    if not NAME.fullmatch(name):
        raise BadInput(f"{place}: is not a usable name. {NAME_RULE}")
    if not isinstance(settings, dict) or not isinstance(settings.get("kind"), str):
        raise BadInput(f"{place}.kind: is missing. Choose from: {', '.join(KINDS.names())}.")
    kind: type[Judge] = KINDS.load(settings["kind"], f"{place}.kind")
    return kind(name, load(kind.Settings(), settings, config.source, f"judges.{name}"), config)
