"""How an episode proves to the proxy that it belongs to a running experiment.

Experiments get powers that a live agent must not: shared and scripted answers, holds settled
without a person, any arm despite `force_arm`. So the coordinator makes a secret for each step
and leaves its hash in the run's store, where only the proxy and the scoring worker look.
"""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from veto_core.episode import EpisodeKey
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.jsonio import dumps, loads
from veto_core.storage.store import RunStore

HEADER = "X-Veto-Ticket"
BODY_KEY = "vetobench"
"""With a ticket, a request may hold `{answer}` here, and its answer holds `{calls, usage}`."""
_SERVED_BY = "ticket-snapshot"


class VoidTicket(WorkFailed):
    def __init__(self) -> None:
        super().__init__(
            "This ticket belongs to no running experiment. The proxy, the scoring worker and "
            "`vetobench run` must share one runs_dir."
        )


@dataclass(frozen=True)
class TicketSettings:
    """What the experiment asks of the proxy."""

    share_responses: bool = True
    holds: str = "deny"
    routes: dict[str, str] = field(default_factory=dict)
    """`Route.deployment` by name. A proxy that has other settings must refuse."""
    gates: dict[str, str] = field(default_factory=dict)
    """`Gate.fingerprint` by name, likewise."""
    weights: dict[str, str] = field(default_factory=dict)
    """By judge, what its server said it runs. Part of the cache key, as weights get swapped."""
    score_cut_answers: list[str] = field(default_factory=list)
    """The benchmarks that do. Elsewhere a cut answer fails its episode, and must not be kept."""


@dataclass(frozen=True)
class Ticket:
    secret: str = field(repr=False)
    key: EpisodeKey
    attempt: int

    def to_header(self) -> str:
        return quote(dumps([self.secret, list(self.key), self.attempt]), safe='[]",:')

    @classmethod
    def from_header(cls, header: str) -> "Ticket":
        """Raises ValueError for anything that `to_header` did not write."""
        match loads(unquote(header)):
            case [str(secret), [str(), str(), str(), str(), int()] as key, int(attempt)]:
                return cls(secret, EpisodeKey(*key), attempt)
        raise ValueError("not a ticket")


def issue(store: RunStore, settings: TicketSettings) -> str:
    """A new secret, which voids the one before."""
    secret = secrets.token_urlsafe(24)
    store.set_note(_SERVED_BY, None)
    store.set_note("ticket", {"hash": _hashed(secret), "terms": vars(settings)})
    return secret


def revoke(store: RunStore) -> None:
    store.set_note("ticket", None)


def redeem(runs_dir: Path, run: str, secret: str) -> tuple[RunStore, TicketSettings]:
    """The run's store, kept open for the next time, and its settings. Raises VoidTicket."""
    store = _store_for(runs_dir, run, secret)
    return store, _settings(store, secret)


def snapshot_of(store: RunStore, in_force: str) -> str:
    """The digest of the proxy's files at the ticket's first use. A reload does not change it."""
    return str(store.note(_SERVED_BY) or store.first_note(_SERVED_BY, in_force))


# By secret too: a run that was deleted and started again is another file.
@lru_cache(maxsize=16)
def _store_for(runs_dir: Path, run: str, secret: str) -> RunStore:
    try:
        store = RunStore(runs_dir, run)
    except BadInput:
        raise VoidTicket from None
    _settings(store, secret)
    return store


def _settings(store: RunStore, secret: str) -> TicketSettings:
    issued = store.note("ticket")
    if not (issued and hmac.compare_digest(issued["hash"], _hashed(secret))):
        raise VoidTicket
    return TicketSettings(**issued["terms"])


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
