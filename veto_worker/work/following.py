"""How a judge worker keeps up with the proxy: its judges, its queues and its reloads."""

import logging
from collections.abc import Callable, Collection

from veto_core.errors import Unreachable
from veto_core.formats.printable import printable
from veto_worker.broker import Broker
from veto_worker.judge_health import JudgeHealth
from veto_worker.service_snapshot import (
    PublishedJudge,
    answer_proposal,
    earlier_queues,
    open_proposal,
    published_judges,
)
from veto_worker.work.judge_versions import JudgeVersions

_log = logging.getLogger(__name__)


class Follower:
    def __init__(
        self,
        broker: Broker,
        versions: JudgeVersions,
        worker: str,
        queues: Collection[str],
        add_queue: Callable[[str], object] | None,
    ) -> None:
        """A worker for all the judges has `add_queue`, and takes on each queue that turns up."""
        self._broker, self._versions, self._worker = broker, versions, worker
        self._queues, self._add_queue = set(queues), add_queue
        self._health = JudgeHealth(broker)
        self._judges: list[PublishedJudge] = []
        self._said: list[str] = []

    def look(self) -> None:
        """Tell the proxy, before any call comes, which of its judges cannot be built here."""
        judges, proposal = published_judges(self._broker), open_proposal(self._broker)
        if judges and judges != self._judges:
            self._judges = judges
            self._versions.forget()
        proposed = proposal["judges"] if proposal else []
        if self._add_queue:
            wanted = {*earlier_queues(self._broker), *(j["queue"] for j in judges + proposed)}
            for queue in wanted - self._queues:
                self._add_queue(queue)
            self._queues |= wanted
        mismatches = self._mismatches(judges)
        for judge, why in mismatches:
            self._health.note_mismatch(judge, why)
            if why not in self._said:
                _log.warning("%s", why)
        self._said = [why for _, why in mismatches]
        if proposal:
            objection = " ".join(why for _, why in self._mismatches(proposed))
            answer_proposal(self._broker, proposal, self._worker, objection)

    def _mismatches(self, judges: list[PublishedJudge]) -> list[tuple[PublishedJudge, str]]:
        found = []
        for judge in judges:
            try:
                if judge["queue"] in self._queues:
                    self._versions.layer(judge)
            except Unreachable as error:
                found.append((judge, printable(str(error))))
        return found
