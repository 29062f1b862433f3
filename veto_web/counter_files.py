"""The folder in which gunicorn's processes keep their Prometheus counters."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "vetobench-counters-"
_MEMORY = Path("/dev/shm")
_TIME_TO_LOCK_S = 60


@contextmanager
def shared_counters(parent: Path | None = None) -> Iterator[Path]:
    """Enter before prometheus_client is imported. In memory: a map of a full disk is fatal."""
    parent = parent or (_MEMORY if os.access(_MEMORY, os.W_OK) else Path(tempfile.gettempdir()))
    _sweep(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    master = os.getpid()
    with _locked(folder):
        try:
            yield folder
        finally:
            # gunicorn's workers leave through here too.
            if os.getpid() == master:
                shutil.rmtree(folder, ignore_errors=True)


def _sweep(parent: Path) -> None:
    """Remove the folders of proxies that were killed, which nobody holds a lock on."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            stat = folder.lstat()
            if stat.st_uid == os.getuid() and stat.st_mtime < time.time() - _TIME_TO_LOCK_S:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
