"""Finding the very judge that a sender means, among a worker's files and the proxy's."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from judges.layer import Layer
from veto_core.errors import BadInput, Unreachable
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.messages import JudgeIdentity
from veto_worker.service_snapshot import published_setup, published_snapshot


class JudgeVersions:
    """Live calls, calls from before a reload and a replay may each need a version of their own."""

    def __init__(self, broker: Broker, setup: Setup) -> None:
        self._broker, self._setup = broker, setup
        self._found = lru_cache(maxsize=64)(self._find)
        self._own_addresses: set[str] | None = None

    def layer(self, judge: JudgeIdentity) -> Layer:
        """Raises Unreachable."""
        identity = judge["judge"], judge["fingerprint"], judge["address"]
        return self._found(*identity, judge.get("snapshot"))

    def forget(self) -> None:
        """After a reload, since each version may hold a model in memory."""
        self._found.cache_clear()

    def _find(self, name: str, fingerprint: str, address: str | None, digest: str | None) -> Layer:
        why = "Give both the same files, environment and version, and restart them."
        try:
            for setup in self._candidates(name, address, digest):
                layer = setup.judges.layers.get(name) if setup else None
                with suppress(OSError):
                    if layer and layer.fingerprint == fingerprint:
                        return layer
        except (BadInput, OSError) as error:
            why = f"The proxy's files do not load there: {error}"
        raise Unreachable(
            f'The worker on {socket.gethostname()} has other settings for the judge "{name}" '
            f"than the sender. {why}"
        )

    def _candidates(
        self, name: str, address: str | None, digest: str | None
    ) -> Iterator[Setup | None]:
        """The sender's own snapshot goes first: a fingerprint leaves out addresses and timeouts."""
        ours, fault = self._setup, None
        own_address = name in self._judges_with_own_address()
        if digest == ours.snapshot.digest:
            yield ours
        if digest and not own_address:
            try:
                yield published_setup(self._broker, digest)
            except (BadInput, OSError) as error:
                fault = error
        edited = None
        with suppress(BadInput, OSError):
            edited = Setup.load()
        own = [setup for setup in (edited, ours) if setup and name in setup.judges.layers]
        yield from sorted(own, key=lambda setup: setup.judges.layers[name].address != address)
        if fault:
            raise fault
        yield published_setup(self._broker, digest) or published_setup(self._broker)

    def _judges_with_own_address(self) -> set[str]:
        """Those whose server this machine's files call by another name than the proxy's do.

        It is settled once. After a reload, an address that is merely old would look the same.
        """
        if self._own_addresses is None:
            ours = self._setup
            if published_snapshot(self._broker, ours.snapshot.digest):
                self._own_addresses = set()
                return self._own_addresses
            with suppress(BadInput, OSError):
                if served := published_setup(self._broker):
                    theirs = served.judges.layers
                    self._own_addresses = {
                        name
                        for name, layer in ours.judges.layers.items()
                        if name in theirs and theirs[name].address != layer.address
                    }
        return self._own_addresses or set()
