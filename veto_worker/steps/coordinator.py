"""What every step of a run works with: the store, the status, and a way to send jobs."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from veto_core.episode import Cell
from veto_core.errors import Unreachable, WorkFailed
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import TicketSettings, issue, revoke
from veto_runs.breaker import Breaker
from veto_runs.ordering import JobSequence
from veto_runs.plan import Plan
from veto_runs.progress import StepProgress, Tally
from veto_runs.provenance.servers import Servers
from veto_runs.status import StatusFile
from veto_worker.broker import Broker
from veto_worker.messages import RunAccess, StepHeader
from veto_worker.step_channel import StepChannel
from veto_worker.steps.dispatch import Dispatcher, Sender
from veto_worker.work.scoring_worker import store_finished


class Cancelled(WorkFailed):
    def __init__(self) -> None:
        super().__init__("The run was cancelled. Run it again to go on.")


class RunServices(Protocol):
    """Asked only when there is work to send, so that a finished run starts nothing."""

    def broker(self, queues: Collection[str], *, proxy: bool = False) -> Broker:
        """A broker with workers on these queues, and with a proxy if asked."""

    @property
    def proxy_url(self) -> str: ...

    @property
    def joined(self) -> bool:
        """The proxy was running before us, and so may have older settings."""


@dataclass
class Coordinator:
    plan: Plan
    store: RunStore
    services: RunServices
    status: StatusFile | None
    """None for a report that is written beside a run in progress."""
    watch: Callable[[StepProgress], None] = lambda progress: None
    say: Callable[[str], None] = lambda news: None
    servers: Servers = field(default_factory=Servers)
    problems: list[str] = field(default_factory=list)
    """What failed. Any makes the command exit 1."""
    cut_short: bool = False
    """Some work was not even tried."""
    replayed: list[Cell] = field(default_factory=list)
    """The replays that got a new version or new rulings."""

    def note_status(self, **facts: object) -> None:
        if self.status:
            self.status.update(**facts)

    def give_up(self, why: str) -> None:
        self.problems.append(why)
        self.cut_short = True

    @contextmanager
    def ticket(self, settings: TicketSettings) -> Iterator[RunAccess]:
        """Workers may act for this run until the block ends."""
        try:
            yield {"run": self.store.name, "secret": issue(self.store, settings)}
        finally:
            with suppress(Unreachable):
                revoke(self.store)

    def dispatch(
        self,
        step: str,
        broker: Broker,
        make_sender: Callable[[StepHeader], Sender],
        sequences: Iterable[JobSequence],
        *,
        proven: Iterable[Cell] = (),
        earlier: int = 0,
    ) -> Tally:
        """Send jobs until all have ended. `make_sender` gets what each message must hold."""
        channel = StepChannel(broker, secrets.token_hex(8))

        def on_tick(tally: Tally) -> None:
            if self.status and self.status.cancel_asked:
                raise Cancelled
            self._publish(StepProgress(step, tally, earlier, tally.eta_s))

        sender = make_sender({"sitting": channel.id, "snapshot": self.plan.setup.snapshot.digest})
        dispatcher = Dispatcher(
            broker, channel, sender, Breaker(proven), self.plan.experiment.concurrency
        )
        try:
            tally = dispatcher.run(sequences, on_tick)
        finally:
            with suppress(Unreachable):
                channel.want((), only=True)
                # What has finished when the step is stopped would never see its chord's body.
                store_finished(channel, self.store.runs_dir)
        for cell, why in tally.stopped.items():
            self.give_up(f"Stopped {step} for {', '.join(cell)}, since {why}")
        if tally.failed:
            commonest = tally.errors.most_common(3)
            reasons = "".join(f"\n  {count} x {error}" for error, count in commonest)
            self.problems.append(
                f"{tally.failed} of {tally.total + earlier} {step} failed. "
                f"The same command, without any --redo, tries them again.{reasons}"
            )
        return tally

    def _publish(self, progress: StepProgress) -> None:
        tally, done = progress.tally, progress.earlier + progress.tally.done
        self.note_status(
            step=progress.step,
            step_done=done,
            step_total=progress.earlier + tally.total,
            eta_s=progress.eta_s and round(progress.eta_s),
            message=tally.waiting_for,
            **({"done": done, "failed": tally.failed} if progress.step == "episodes" else {}),
        )
        self.watch(progress)
