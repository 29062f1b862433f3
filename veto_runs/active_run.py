"""What this package needs of a run while a coordinator works on it."""

from typing import Protocol

from veto_core.storage.store import RunStore
from veto_runs.plan import Plan
from veto_runs.provenance.servers import Servers


class ActiveRun(Protocol):
    plan: Plan
    store: RunStore
    servers: Servers

    def note_status(self, **facts: object) -> None:
        """Write these to the run's status."""

    def give_up(self, why: str) -> None:
        """Leave some of the work undone. The rest goes on, and the run ends as failed."""
