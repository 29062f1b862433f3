"""What one web process keeps between requests."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache

from veto_core.audit.writer import AuditLog
from veto_gate.hold_marks import HoldMarks
from veto_runs.setup import Setup
from veto_web.readiness import Readiness, WatchedLog
from veto_web.tokens import Tokens
from veto_worker.awaited_results import AwaitedResults
from veto_worker.broker import Broker
from veto_worker.holds import Holds
from veto_worker.judge_queues import JudgeQueues


class AppServices:
    def __init__(
        self,
        setup: Setup,
        draining: Callable[[], bool] = lambda: False,
        earlier: Callable[[str], "AppServices | None"] = lambda digest: None,
    ) -> None:
        """`earlier` gives those of a snapshot that was in force before a reload."""
        self.draining, self.earlier = draining, earlier
        self.broker = Broker.for_config(setup.config)
        self.judging = JudgeQueues(self.broker, setup.config)
        self.awaited = AwaitedResults(self.broker)
        self._take(setup)

    def with_setup(self, setup: Setup) -> "AppServices":
        """Under other settings, on the same connections."""
        other = copy(self)
        other._take(setup)
        return other

    def _take(self, setup: Setup) -> None:
        self.setup = setup
        self.config = config = setup.config
        self.tokens = Tokens.from_environment(config.agents)
        self.agents_runs = {agent.run for agent in config.agents.values()} - {"default"}
        """The logs that take only the calls of the agents that name them."""
        self.judging = self.judging.under(config, setup.snapshot.digest)
        self.readiness = Readiness(setup, self.broker, self.judging)
        self.hold_marks = HoldMarks(config)
        self.holds = Holds(self.broker, config.limits.open_holds, self.hold_marks.is_awaited)
        self.audit_log = lru_cache(maxsize=256)(self._audit_log)

    def _audit_log(self, run: str) -> AuditLog:
        return WatchedLog(self.setup, run, self.readiness)
