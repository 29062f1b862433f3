"""A judge worker's one job: rule on a call that somebody still waits for."""

import logging
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import gevent

from judges.layer import Layer, answered
from veto_core.call import Call
from veto_core.errors import BadInput, Unreachable
from veto_core.formats.jsonio import Json
from veto_core.formats.printable import printable
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.conversations import ConversationGone, ConversationReceiver
from veto_worker.judge_health import PROBE_ID, JudgeHealth
from veto_worker.messages import RuleMessage
from veto_worker.service_snapshot import published_judges, published_setup
from veto_worker.verdict_cache import VerdictCache

_log = logging.getLogger(__name__)


class JudgeWorker:
    """The judges of one worker. Live calls and a replay may each need their own version of one."""

    def __init__(self, broker: Broker, setup: Setup) -> None:
        self._broker = broker
        self._cache = VerdictCache(broker)
        self._conversations = ConversationReceiver(broker)
        self._health = JudgeHealth(broker)
        self._setup = setup
        self._layer = lru_cache(maxsize=256)(self._find_layer)
        self._mismatches: dict[str, str] = {}

    def rule(self, message: RuleMessage) -> None:
        with self._cache.claim(message["key"]) as claimed:
            if not claimed:
                return
            try:
                reply, keep_s = self._reply(message)
            except ConversationGone:
                self._cache.give_back(message["key"])
                return
            counts = "error" in reply and message["call"]["call_id"] != PROBE_ID
            if counts and self._health.note_failure(message):
                why = printable(reply["error"])
                _log.warning('The judge "%s" could not rule: %s', message["judge"], why)
            self._cache.finish(message["key"], reply, keep_s)
            if "verdict" in reply:
                self._health.note_verdict(message)

    def check_against_proxy(self, queues: Collection[str]) -> None:
        """Tell the proxy, before any call comes, which of its judges cannot be built here."""
        mismatches = {}
        for judge in published_judges(self._broker):
            try:
                if judge["queue"] in queues:
                    self._layer(judge["judge"], judge["fingerprint"], judge["address"])
            except Unreachable as error:
                mismatches[judge["judge"]] = why = printable(str(error))
                self._health.note_mismatch(judge, why)
                if why != self._mismatches.get(judge["judge"]):
                    _log.warning("%s", why)
        self._mismatches = mismatches

    def _reply(self, message: RuleMessage) -> tuple[Json, float]:
        """The reply, and for how long to keep it."""
        try:
            layer = self._layer(message["judge"], message["fingerprint"], message["address"])
            late = Unreachable(f"Timed out: no verdict within {layer.timeout_s:g} s.")
            with gevent.Timeout(layer.timeout_s, late):
                verdict = layer.rule(self._call_in(message))
        except ConversationGone:
            raise
        except Exception as error:
            wait_s = error.retry_after_s if isinstance(error, Unreachable) else None
            text = str(error) or repr(error)
            return {"error": text, "answered": answered(error), "retry_after_s": wait_s}, 0
        # An uncacheable verdict has a key of its own, and stays only for a waiter that missed it.
        keep_s = self._setup.config.cache_ttl_s if layer.judge.cacheable else layer.timeout_s
        return {"verdict": verdict.to_json(), "asker": message["asker"]}, keep_s

    def _call_in(self, message: RuleMessage) -> Call:
        context = self._conversations.context(message["call"]["context"])
        return replace(Call.from_json(message["call"] | {"context": None}), context=context)

    def _find_layer(self, name: str, fingerprint: str, address: str | None) -> Layer:
        """The very judge that the sender means: ours, that of the files now, or the proxy's."""

        def within(setup: Setup | None) -> Layer | None:
            layer = setup.judges.layers.get(name) if setup else None
            return layer if layer and layer.fingerprint == fingerprint else None

        ours = edited = None
        with suppress(OSError):
            ours = within(self._setup)
        if ours and ours.address == address:
            return ours
        with suppress(BadInput, OSError):
            edited = within(Setup.load())
        try:
            # Our own files go first, since this machine may know the server by another name.
            if layer := edited or ours or within(published_setup(self._broker)):
                return layer
            why = "Give both the same files, environment and version, and restart them."
        except (BadInput, OSError) as error:
            why = f"The proxy's files do not load there: {error}"
        raise Unreachable(
            f'The worker on {socket.gethostname()} has other settings for the judge "{name}" '
            f"than the sender. {why}"
        )
