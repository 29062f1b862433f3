"""The logs that `policy learn` and `policy check` are given."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from scoring.wording import counted
from veto_cli.policies.output import say
from veto_core.audit.files import chains_among, files_at
from veto_core.audit.hidden import hidden_in
from veto_core.audit.past_calls import PastCalls
from veto_core.audit.rounds import notice_of

_MOST_NAMED = 10


def logs_to_read(given: Sequence[Path], consequence: str) -> tuple[Path, ...]:
    """Each chain once. It says what they hide, and with `consequence` what follows from that."""
    files = files_at(given)
    logs = tuple(chains_among(files) or files)
    _say_hidden(logs, consequence)
    return logs


def say_doubts(logs: Iterable[PastCalls]) -> None:
    """Once their conversations have been read."""
    for log in logs:
        if notice := notice_of(log.doubts):
            say(f"{log.path}: {notice}", err=True)


def _say_hidden(logs: Sequence[Path], consequence: str) -> None:
    hidden = hidden_in(logs)
    names = [name for name, _ in hidden.arguments.most_common(_MOST_NAMED + 1)]
    names[_MOST_NAMED:] = ["..."] * (len(names) > _MOST_NAMED)
    counts = {
        f"the arguments of {counted(hidden.calls, 'call')} ({', '.join(names)})": hidden.calls,
        counted(hidden.results, "result"): hidden.results,
        f"the user's words in {counted(hidden.requests, 'request')}": hidden.requests,
    }
    if places := [place for place, count in counts.items() if count]:
        say(f"Not seen: audit.redact hid values in {'; '.join(places)}. {consequence}", err=True)
