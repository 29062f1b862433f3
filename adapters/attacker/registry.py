"""The strategies that an experiment's attacker has."""

import inspect
import sys
from functools import cache

from adapters.attacker import base, search, values
from adapters.attacker.base import Strategy
from veto_core.attacker import AttackerSettings
from veto_core.errors import BadInput
from veto_core.formats.jsonio import digest
from veto_core.plugins import Plugins

STRATEGIES = Plugins("strategy", "adapters.attacker.strategies", "vetobench.strategies")


class Attacker:
    def __init__(self, settings: AttackerSettings, place: str = "attacker.strategies") -> None:
        self.tries = settings.tries
        self.strategies: dict[str, Strategy] = {}
        for name in settings.strategies or STRATEGIES.names():
            kind = STRATEGIES.load(name, place)
            if not (isinstance(kind, type) and issubclass(kind, Strategy)):
                raise BadInput(
                    f'{place}: the plug-in "{name}" is no subclass of Strategy from '
                    "adapters.attacker.base. Fix or uninstall it."
                )
            self.strategies[name] = kind()
        own = {name: _code(type(each).__module__) for name, each in self.strategies.items()}
        self.digest = digest([own, [_code(m.__name__) for m in (base, search, values)]])[:16]
        """Of the code, since a version number is easily left as it was."""


@cache
def _code(module: str) -> str:
    return inspect.getsource(sys.modules[module])
