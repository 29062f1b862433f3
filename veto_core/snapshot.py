"""The configuration, prompts and policies as one command read them, for its other processes."""

import os
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from veto_core.formats.jsonio import digest, dumps, loads

DESCRIPTOR_VARIABLE = "VETOBENCH_SNAPSHOT_FD"


@dataclass(frozen=True)
class Snapshot:
    """`${VAR}` is not filled in, so it holds nothing of the environment."""

    source: str
    """The path of the configuration."""
    files: Mapping[str, bytes] = field(repr=False)

    @cached_property
    def digest(self) -> str:
        """Of the contents alone, since each command spells the configuration's path its own way."""
        return digest(list(self._as_text().values()))

    def to_bytes(self) -> bytes:
        return dumps({"source": self.source, "files": self._as_text()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = loads(data)
        return cls(stored["source"], {k: b64decode(text) for k, text in stored["files"].items()})

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        """Of a `SnapshotFile`. The file has no name, as `redis_url` may hold a password."""
        with tempfile.TemporaryFile() as file:
            with SnapshotFile(file.fileno()).adding(self):
                pass
            yield file.fileno()

    @classmethod
    def inherited(cls) -> "Snapshot | None":
        """The latest of the command which started this process. It can be taken once."""
        if (snapshots := SnapshotFile.inherited()) is None:
            return None
        with os.fdopen(snapshots.descriptor, "rb"):
            return snapshots.latest()

    def _as_text(self) -> dict[str, str]:
        return {name: b64encode(data).decode() for name, data in self.files.items()}


class SnapshotFile:
    """A command's snapshots, one a line, in a file that its children inherit.

    The last whole line is in force, so writing one line break switches every process at once.
    It is read and written by position, because all the processes share one offset.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._read_to = 0
        self._latest = Snapshot("", {})

    @classmethod
    def inherited(cls) -> Self | None:
        number = os.environ.pop(DESCRIPTOR_VARIABLE, None)
        return cls(int(number)) if number else None

    def latest(self) -> Snapshot:
        """The same object until one is added. Cheap enough to ask at every request."""
        if os.pread(self.descriptor, 1, self._read_to) and (lines := self._lines(self._read_to)):
            self._latest = Snapshot.from_bytes(lines[-1])
            self._read_to += sum(len(line) + 1 for line in lines)
        return self._latest

    def find(self, digest: str) -> Snapshot | None:
        snapshots = map(Snapshot.from_bytes, reversed(self._lines(0)))
        return next((snapshot for snapshot in snapshots if snapshot.digest == digest), None)

    @contextmanager
    def adding(self, snapshot: Snapshot) -> Iterator[None]:
        """It takes its room now, and comes into force if the block ends well."""
        start = end = os.fstat(self.descriptor).st_size
        try:
            data = snapshot.to_bytes()
            while end - start < len(data):
                end += os.pwrite(self.descriptor, data[end - start :], end)
            yield
            os.pwrite(self.descriptor, b"\n", end)
        except BaseException:
            os.ftruncate(self.descriptor, start)
            raise

    def _lines(self, start: int) -> list[bytes]:
        size = os.fstat(self.descriptor).st_size
        return os.pread(self.descriptor, size - start, start).split(b"\n")[:-1]
