"""The check that one of the optional extras is installed."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from veto_core.errors import BadInput


def require_extra(extra: str, modules: Iterable[str], needed_by: str) -> list[Path]:
    """Returns each module's file. It imports none of them, since they are slow to load."""
    files = []
    for module in modules:
        # A mere folder of that name is found too, but has no origin.
        if (found := find_spec(module)) is None or found.origin is None:
            raise BadInput(
                f"{needed_by} needs {module}, which is not installed. "
                f"In your copy of vetobench, run `pip install '.[{extra}]'`."
            )
        files.append(Path(found.origin))
    return files
