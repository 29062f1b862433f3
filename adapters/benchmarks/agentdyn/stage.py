"""AgentDyn's suites, with the clock and the random codes of each episode fixed. Child only."""

from contextvars import ContextVar
from random import Random
from typing import Any

from adapters.benchmarks.agentdojo.adapter import VERSIONS
from adapters.benchmarks.agentdojo.cases import AGENTDYN_SUITES
from adapters.benchmarks.agentdojo.child import Stage
from adapters.benchmarks.agentdojo.suites import replace_clock
from veto_core.formats.jsonio import Json

_random: ContextVar[Random] = ContextVar("random")


class ForkStage(Stage):
    def __init__(self) -> None:
        from agentdojo.default_suites.v1.tools import (
            dynamic_banking_client,
            dynamic_email_client,
            github_client,
            shopping_client,
        )

        # Its suites are the same under every version.
        super().__init__(VERSIONS[-1], AGENTDYN_SUITES)
        replace_clock(dynamic_email_client, github_client, shopping_client)
        for module in (dynamic_banking_client, github_client, shopping_client):
            vars(module)["random"] = _EpisodeRandom()

    def _play(self, case: Json, model: str) -> Json:
        """A code that differed between arms would part them."""
        _random.set(Random(case["seed"]))
        return super()._play(case, model)


class _EpisodeRandom:
    """Stands for the module `random`, whose one state the episodes of a process would share."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_random.get(Random(0)), name)
