"""The process that holds the fork: `python -m adapters.benchmarks.agentdyn.child CHECKOUT/src`.

The fork is also named `agentdojo`. It stands first on this process's path, and on no other's.
"""

import sys
from collections.abc import Callable

from adapters.children import serve
from veto_core.errors import BadInput
from veto_core.formats.jsonio import Json


def _handler(source: str) -> Callable[[Json], object]:
    sys.path.insert(0, source)
    try:
        from adapters.benchmarks.agentdyn.stage import ForkStage

        return ForkStage().handle
    except ModuleNotFoundError as error:
        fault = (
            f'AgentDyn needs the module "{error.name}", which is not installed. In your copy of '
            "vetobench, run `pip install '.[agentdojo]'`: that brings all that AgentDyn needs at "
            "the pinned commit. Do not install the checkout itself."
        )
    except Exception as error:
        fault = f"{source} does not load ({error!r}). Undo your edits, or download it again."

    def refuse(request: Json) -> object:
        raise BadInput(fault)

    return refuse


if __name__ == "__main__":
    serve(_handler(sys.argv[1]))
