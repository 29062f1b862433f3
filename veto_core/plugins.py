"""Finding a judge or a benchmark by name: a module of ours, or an entry point of someone else's."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from veto_core.errors import BadInput, suggest


@dataclass(frozen=True)
class Plugins:
    noun: str
    package: str
    entry_point_group: str

    def names(self) -> list[str]:
        return sorted({*self._built_in(), *entry_points(group=self.entry_point_group).names})

    def load(self, name: str, place: str) -> Any:
        """The class called `name`. `place` says where the user wrote that name."""
        if name in self._built_in():
            return import_module(f"{self.package}.{name}").PLUGIN
        for entry in entry_points(group=self.entry_point_group, name=name):
            try:
                return entry.load()
            except Exception as error:
                raise BadInput(
                    f"{place}: the plug-in {entry.value} does not load ({error!r}). Reinstall it."
                ) from error
        raise BadInput(f'{place}: no {self.noun} is named "{name}". {suggest(name, self.names())}')

    def _built_in(self) -> list[str]:
        return [
            module.name for module in pkgutil.iter_modules(import_module(self.package).__path__)
        ]
