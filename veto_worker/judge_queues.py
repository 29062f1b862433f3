"""Getting a gate's rulings: in place, from the cache, or from a judge's queue."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace

import gevent

from judges.gate import Ask, Gate
from judges.layer import Layer
from judges.registry import JudgeRegistry
from veto_core.call import Call
from veto_core.config import Config
from veto_core.errors import Unreachable, UnreadableReply
from veto_core.formats.jsonio import Json
from veto_core.pacing import paced
from veto_core.verdict import Ruling, Verdict
from veto_worker.broker import Broker
from veto_worker.celery_setup import list_of
from veto_worker.conversations import ConversationSender, SenderKey, SentContext
from veto_worker.messages import RuleMessage
from veto_worker.queue_names import RULE_CALL, judge_queue, judge_queues
from veto_worker.replies import Replies
from veto_worker.service_snapshot import judge_identity
from veto_worker.verdict_cache import VerdictCache, VerdictState, key_for

_LOOK_AGAIN_S = 1.5


class JudgeQueues:
    """For a process under gevent. Calls sent in the `background` give way to live ones."""

    def __init__(self, broker: Broker, config: Config, *, background: bool = False) -> None:
        self._background = background
        self._broker = broker
        self._max_depth = config.limits.queue_depth
        self._cache = VerdictCache(broker)
        self._key = SenderKey()
        self._replies = Replies(broker, self._key.channel)
        self._snapshot: str | None = None

    def under(self, config: Config, snapshot: str | None) -> "JudgeQueues":
        """For the calls of one snapshot, by its digest. It shares this one's listener."""
        other = copy(self)
        other._max_depth, other._snapshot = config.limits.queue_depth, snapshot
        return other

    def rule_all(
        self, gate: Gate, calls: Sequence[Call], weights: Mapping[str, str] | None = None
    ) -> list[Ruling]:
        """A ruling for each call, side by side. `weights` is `TicketSettings.weights`."""
        with self.asking(weights or {}) as ask:
            if len(calls) == 1 or not any(layer.judge.queue for layer in gate.layers):
                return [gate.rule(call, ask) for call in paced(calls)]
            return [job.get() for job in [gevent.spawn(gate.rule, call, ask) for call in calls]]

    @contextmanager
    def asking(self, weights: Mapping[str, str]) -> Iterator[Ask]:
        """Asks for one layer's verdict. The calls' common conversation is hashed and sent once."""

        def ask(layer: Layer, call: Call) -> Verdict:
            if layer.judge.queue is None:
                return layer.rule(call)
            with sender.sharing(call.context) as sent:
                return self._verdict(layer, call, weights.get(layer.name), sent)

        with closing(ConversationSender(self._broker, self._key)) as sender:
            yield ask

    def not_ready(self, judges: JudgeRegistry) -> list[str]:
        """What keeps a call from being judged now."""
        try:
            served = self._broker.workers()
        except Unreachable as error:
            return [str(error)]
        return [
            f"No worker serves {queue}." for queue in judge_queues(judges) if queue not in served
        ]

    def _verdict(
        self, layer: Layer, call: Call, weights: str | None, sent: SentContext | None
    ) -> Verdict:
        asker = secrets.token_hex(16)
        key = key_for(layer, call, weights, sent) if layer.judge.cacheable else asker
        started = time.monotonic()
        # A bare Timeout is no Exception, so no library on the way can take it for its own error.
        with gevent.Timeout(layer.timeout_s) as timer:
            try:
                reply = self._cache.look_up(key) or self._reply(layer, call, sent, key, asker)
            except gevent.Timeout as fired:
                if fired is not timer:
                    raise
                raise Unreachable(
                    f"Timed out: no verdict within {layer.timeout_s:g} s. Check the judge's server "
                    f"and the worker on {judge_queue(layer)}, or raise timeout_s."
                ) from None
        if "error" in reply:
            if reply["answered"]:
                raise UnreadableReply(reply["error"])
            raise Unreachable(reply["error"], reply["retry_after_s"])
        verdict = Verdict.from_json(reply["verdict"])
        if reply["asker"] != asker:
            return replace(verdict, cached=True)
        waited_ms = (time.monotonic() - started) * 1000 - (verdict.latency_ms or 0)
        return replace(verdict, queue_ms=round(max(0.0, waited_ms), 3))

    def _reply(
        self, layer: Layer, call: Call, sent: SentContext | None, key: str, asker: str
    ) -> Json:
        queue, deadline = judge_queue(layer), time.monotonic() + layer.timeout_s
        redis_list = list_of(queue, background=self._background)
        looked_before = False
        with self._replies.expect(key) as announced:
            while True:
                state = self._cache.want(
                    key, deadline - time.monotonic(), redis_list, self._max_depth
                )
                if isinstance(state, dict):
                    return state
                if state is VerdictState.FULL:
                    raise Unreachable(
                        f"{self._max_depth:,} calls wait on {queue} already. "
                        "Add judge workers, or raise limits.queue_depth."
                    )
                if state is VerdictState.NEW or (state is VerdictState.UNCLAIMED and looked_before):
                    context = sent and sent.send(deadline)
                    message: RuleMessage = {
                        "key": key,
                        "asker": asker,
                        **judge_identity(layer),
                        "snapshot": self._snapshot,
                        "call": replace(call, context=None).to_json() | {"context": context},
                    }
                    shown = f"{layer.name} {call.call_id}"
                    self._broker.send(RULE_CALL, message, queue, shown, background=self._background)
                looked_before = True
                if reply := announced.wait(_LOOK_AGAIN_S):
                    return reply
