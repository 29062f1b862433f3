"""How `vetobench reload` asks the proxy's command and hears back: by files in the stack's folder.

A signal has no answer, and a process id from a container would name another process outside it.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from veto_cli.stack.running import is_serving
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import write_whole
from veto_core.formats.jsonio import dumps, loads

UNCHANGED = "Nothing was reloaded: the proxy goes on with the settings that it had."
_ASKED, _ANSWERED = ".asked", ".answered"
_LOOK_S = 0.05
_PATIENCE_S = 300.0


def ask_for_reload(folder: Path) -> str:
    """What the proxy says that it has done. Raises its BadInput or WorkFailed."""
    request = folder / f"reload-{secrets.token_hex(8)}{_ASKED}"
    reply, deadline = request.with_suffix(_ANSWERED), time.monotonic() + _PATIENCE_S
    request.touch()
    try:
        while not reply.exists():
            if not is_serving(folder):
                raise WorkFailed("The proxy has stopped. It reads the files at its next start.")
            if time.monotonic() > deadline:
                raise WorkFailed(f"The proxy gave no answer in {_PATIENCE_S:g} s. Read its output.")
            time.sleep(_LOOK_S)
        answer = loads(reply.read_bytes())
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if answer["refused"]:
        raise (BadInput if answer["bad_input"] else WorkFailed)(answer["text"])
    return str(answer["text"])


def take_requests(folder: Path) -> Iterator[Path]:
    for request in folder.glob(f"reload-*{_ASKED}"):
        with suppress(OSError):
            request.unlink()
            yield request


def answer_request(request: Path, outcome: str | Exception) -> None:
    refused, bad_input = isinstance(outcome, Exception), isinstance(outcome, BadInput)
    answer = {"text": str(outcome), "refused": refused, "bad_input": bad_input}
    with suppress(OSError):
        write_whole(request.with_suffix(_ANSWERED), dumps(answer))
