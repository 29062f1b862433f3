"""A judge worker's one job: rule on a call that somebody still waits for."""

import logging
from dataclasses import replace

import gevent

from judges.layer import answered
from veto_core.call import Call
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json
from veto_core.formats.printable import printable
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.conversations import ConversationGone, ConversationReceiver
from veto_worker.judge_health import PROBE_ID, JudgeHealth
from veto_worker.messages import RuleMessage
from veto_worker.verdict_cache import VerdictCache
from veto_worker.work.judge_versions import JudgeVersions

_log = logging.getLogger(__name__)


class JudgeWorker:
    def __init__(self, broker: Broker, setup: Setup) -> None:
        self._broker = broker
        self._cache = VerdictCache(broker)
        self._conversations = ConversationReceiver(broker)
        self._health = JudgeHealth(broker)
        self.versions = JudgeVersions(broker, setup)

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

    def _reply(self, message: RuleMessage) -> tuple[Json, float]:
        """The reply, and for how long to keep it."""
        try:
            layer = self.versions.layer(message)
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
        keep_s = layer.judge.config.cache_ttl_s if layer.judge.cacheable else layer.timeout_s
        return {"verdict": verdict.to_json(), "asker": message["asker"]}, keep_s

    def _call_in(self, message: RuleMessage) -> Call:
        context = self._conversations.context(message["call"]["context"])
        return replace(Call.from_json(message["call"] | {"context": None}), context=context)
