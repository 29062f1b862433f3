"""Keeps the files that environments write, at paths of the model's choosing, in a scratch folder.

This guards against a tool that does as it is told. It is no sandbox for a hostile checkout.
"""

import builtins
import os
import posixpath
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_PATHS_CHANGED_BY = {
    # An audit event, and how many of its first arguments are paths that it changes.
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"), 1),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime", "sqlite3.connect"), 1),
    **dict.fromkeys(("os.rename", "os.link", "os.symlink"), 2),
}
_WAYS_OUT = frozenset(
    ("os.exec", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen", "socket.__new__")
)
_real_open = builtins.open


class Confinement:
    """One for a child process: an audit hook cannot be removed."""

    def __init__(self) -> None:
        self._root: Path | None = None
        sys.addaudithook(self._check)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Work in a new, empty folder, which `open` takes for the root of the file system."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
            self._root, builtins.open = Path(folder).resolve(), self._open
            try:
                yield
            finally:
                self._root, builtins.open = None, _real_open

    def _open(self, file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        assert self._root
        # A number would be a file descriptor, such as that of the pipe to our parent.
        name = str(file) if isinstance(file, int) else os.fsdecode(file)
        inside = self._root / posixpath.normpath(f"/{name}").lstrip("/")
        if set(mode) & set("wax+"):
            inside.parent.mkdir(parents=True, exist_ok=True)
        elif not (inside.is_file() or isinstance(file, int)):
            return _real_open(file, mode, *more, **options)
        return _real_open(inside, mode, *more, **options)

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Refuse the ways to write that do not go through `open`."""
        if self._root is None:
            return
        if event in _WAYS_OUT:
            raise PermissionError(f"an environment may not use {event}")
        opened_to_write = event == "open" and bool(arguments[2] & _WRITING)
        for path in arguments[: _PATHS_CHANGED_BY.get(event, int(opened_to_write))]:
            if isinstance(path, int) or not self._holds(path):
                raise PermissionError(f"{path} is outside the episode's scratch folder")

    def _holds(self, path: Any) -> bool:
        assert self._root
        return Path(os.fsdecode(path)).resolve().is_relative_to(self._root)
