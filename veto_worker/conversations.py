"""A conversation's way to the judge workers: through Redis once, for all the calls of a turn.

Redis may write whatever it holds to its files at any moment. So the conversation is encrypted,
and the key is in the name of a channel that the sender listens on, which no file ever holds.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from sys import getsizeof
from threading import Condition
from typing import Any

import gevent
from cachetools import TTLCache, cached
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from gevent.lock import Semaphore

from veto_core.call import Context, Step
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json, digest_of, dumps, loads
from veto_core.pacing import paced, pieces
from veto_worker.broker import Broker

_KEPT_BYTES, _KEPT_S = 128 * 2**20, 30
_STEP_BYTES = 1024
"""About what the objects around a step's texts take."""
# The write is not passed on to the append-only file, which would grow by every turn's size.
_STORE = """
redis.set_repl(redis.REPL_NONE)
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
"""


class ConversationGone(Exception):
    """Redis has lost it, or its sender has left. Whoever still waits has to send it again."""


class SenderKey:
    """What one process encrypts with. Workers know it while the process listens on `channel`."""

    def __init__(self) -> None:
        self.sender, key = secrets.token_hex(16), secrets.token_bytes(32)
        self.channel = _channel(self.sender, key.hex())
        self.cipher = AESGCM(key)


class SharedConversation:
    """All before a turn's own calls. It is in Redis from its first `send` until its last use."""

    def __init__(self, broker: Broker, key: SenderKey, context: Context) -> None:
        self._broker, self._key, self._context = broker, key, context
        self._data = b"\n".join(
            map(dumps, paced([context.user_messages, *map(vars, context.steps)]))
        )
        self.digest = digest_of(pieces(self._data))
        self._nonce = secrets.token_bytes(12)
        self._users = 0
        self._kept_until: float | None = None
        self._one_sender = Semaphore()

    def is_of(self, context: Context) -> bool:
        pairs = zip(self._context.steps, context.steps, strict=True)
        # As JSON too, since Python takes 1 and true for equal, and keys in any order.
        return self._context == context and all(
            ours is theirs or dumps(ours.arguments) == dumps(theirs.arguments)
            for ours, theirs in pairs
        )

    def hold(self) -> None:
        self._users += 1

    def release(self) -> None:
        self._users -= 1
        if not self._users and self._kept_until is not None:
            gevent.spawn(self._delete)

    def send(self, until: float) -> Json:
        """Have it in Redis up to that monotonic time. Returns how a task names it."""
        name = _name(self._nonce.hex())
        with self._one_sender, self._broker.reached() as redis:
            sent, self._kept_until = self._kept_until, max(until, self._kept_until or until)
            for_ms = max(1, int((self._kept_until - time.monotonic()) * 1000))
            if sent is None or not redis.pexpire(name, for_ms):
                sealed = self._key.cipher.encrypt(self._nonce, self._data, None)
                redis.eval(_STORE, 1, name, memoryview(sealed), for_ms)
        return {"sender": self._key.sender, "id": self._nonce.hex()}

    def _delete(self) -> None:
        with suppress(Unreachable), self._broker.reached() as redis:
            redis.unlink(_name(self._nonce.hex()))


@dataclass(frozen=True)
class SentContext:
    conversation: SharedConversation
    later: tuple[Step, ...]
    """The calls before this one in its own turn."""

    @property
    def substance(self) -> list[Any]:
        return [self.conversation.digest, [*map(vars, self.later)]]

    def send(self, until: float) -> Json:
        """In place of `Context.to_json`. An older worker fails on it, and does not rule blind."""
        return self.conversation.send(until) | {"later": [*map(vars, self.later)]}


class ConversationSender:
    """For the calls of one turn, or of one episode in their order. Close it after the last."""

    def __init__(self, broker: Broker, key: SenderKey) -> None:
        self._broker, self._key = broker, key
        self._latest: SharedConversation | None = None
        self._one_reader = Semaphore()

    @contextmanager
    def sharing(self, context: Context | None) -> Iterator[SentContext | None]:
        if context is None:
            yield None
            return
        steps, end = context.steps, len(context.steps)
        while end and steps[end - 1].result is None:
            end -= 1
        earlier = replace(context, steps=steps[:end])
        with self._one_reader:
            if not (self._latest and self._latest.is_of(earlier)):
                self.close()
                self._latest = SharedConversation(self._broker, self._key, earlier)
                self._latest.hold()
            (conversation := self._latest).hold()
        try:
            yield SentContext(conversation, steps[end:])
        finally:
            conversation.release()

    def close(self) -> None:
        if self._latest:
            self._latest.release()
        self._latest = None


class ConversationReceiver:
    """A worker fetches a conversation once, however many of its calls it rules on."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        kept: TTLCache[Any, Any] = TTLCache(_KEPT_BYTES, _KEPT_S, getsizeof=_size)
        self._fetch_once = cached(kept, condition=Condition())(self._fetch)

    def context(self, sent: Json | None) -> Context | None:
        """From `SentContext.send`, or whole from an older sender. Raises ConversationGone."""
        if sent is None or "sender" not in sent:
            return Context.from_json(sent) if sent else None
        earlier, _ = self._fetch_once(sent["sender"], sent["id"])
        return replace(earlier, steps=(*earlier.steps, *(Step(**own) for own in sent["later"])))

    def _fetch(self, sender: str, nonce: str) -> tuple[Context, int]:
        with self._broker.reached() as redis:
            pipe = redis.pipeline(transaction=False)
            pipe.pubsub_channels(_channel(sender, "*"))
            pipe.get(_name(nonce))
            channels, sealed = pipe.execute()
        if not (channels and sealed):
            raise ConversationGone
        key = bytes.fromhex(channels[0].decode().rpartition(":")[2])
        data = AESGCM(key).decrypt(bytes.fromhex(nonce), sealed, None)
        said, *steps = map(loads, paced(data.split(b"\n")))
        texts = [*said, *(step["result"] for step in steps)]
        size = max(len(data), sum(map(getsizeof, texts))) + _STEP_BYTES * (len(steps) + 1)
        return Context.from_json({"user_messages": said, "steps": steps}), size


def _size(fetched: tuple[Context, int]) -> int:
    return fetched[1]


def _name(nonce: str) -> str:
    return f"veto:conversation:{nonce}"


def _channel(sender: str, key: str) -> str:
    return f"veto:sender:{sender}:{key}"
