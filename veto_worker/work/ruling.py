"""A judge worker's one job: rule on a call that somebody still waits for."""

import gevent

from judges.layer import Layer, answered
from veto_core.call import Call
from veto_core.errors import BadInput, Unreachable
from veto_core.jsonio import Json
from veto_worker.broker import Broker
from veto_worker.setup import Setup
from veto_worker.verdict_cache import VerdictCache


class Bench:
    """The judges of one worker."""

    def __init__(self, broker: Broker, setup: Setup) -> None:
        self._cache = VerdictCache(broker)
        self._setup = setup
        self._checked: dict[str, str | None] = {}

    def rule(self, message: Json) -> None:
        with self._cache.claim(message["key"]) as claimed:
            if claimed:
                self._cache.finish(message["key"], *self._reply(message))

    def _reply(self, message: Json) -> tuple[Json, float]:
        """The reply, and for how long to keep it."""
        try:
            layer = self._layer(message["judge"], message["fingerprint"], message["address"])
            late = Unreachable(f"Timed out: no verdict within {layer.timeout_s:g} s.")
            with gevent.Timeout(layer.timeout_s, late):
                verdict = layer.rule(Call.from_json(message["call"]))
        except Exception as error:
            wait_s = error.retry_after_s if isinstance(error, Unreachable) else None
            text = str(error) or repr(error)
            return {"error": text, "answered": answered(error), "retry_after_s": wait_s}, 0
        # An uncacheable verdict has a key of its own, and stays only for a waiter that missed it.
        keep_s = self._setup.config.cache_ttl_s if layer.judge.cacheable else layer.timeout_s
        return {"verdict": verdict.to_json(), "asker": message["asker"]}, keep_s

    def _layer(self, name: str, fingerprint: str, address: str | None) -> Layer:
        """The very judge that the sender means, from the configuration read anew if need be."""
        layer = self._setup.panel.layers.get(name)
        # Another machine may rightly know the server by another name, so that is checked once.
        moved = layer and layer.address != address != self._checked.get(name)
        self._checked[name] = address
        if layer is None or layer.fingerprint != fingerprint or moved:
            try:
                self._setup = Setup.load()
            except BadInput as error:
                raise Unreachable(f"The judge worker cannot reload its settings: {error}") from None
            layer = self._setup.panel.layers.get(name)
        if layer is None or layer.fingerprint != fingerprint:
            raise Unreachable(
                f'The worker has other settings for the judge "{name}" than the sender. '
                "Give both the same configuration and files, and restart them."
            )
        return layer
