"""Whether the audit chain is whole, and holds every call of the episodes that count."""

from array import array
from pathlib import Path

import numpy as np

from veto_core.attacker import AttackRecord, key_of_try
from veto_core.audit.calls import CallLine, typed
from veto_core.audit.files import just_rotated
from veto_core.audit.reader import read_chain
from veto_core.episode import Episode
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.jsonio import Json


class AuditCheck:
    """Keeps a hash for each call, so that a million of them take 8 MB."""

    def __init__(self) -> None:
        self._expected = array("q")
        self._of_tries = array("q")

    def expect(self, episode: Episode) -> None:
        if episode.imported:
            return
        for record in episode.calls:
            call, decision = record.call, record.ruling and record.ruling.decision
            self._expected.append(
                _mark(call.call_id, episode.key.case, episode.attempt, call.name, decision)
            )

    def expect_tries(self, record: AttackRecord) -> None:
        for number, played in enumerate(record.tries, 1):
            case = key_of_try(record.key, number).case
            self._of_tries.extend(
                _mark(call_id, case, played.attempt, tool, decision)
                for call_id, tool, decision in played.calls
            )

    def compare(self, log: Path) -> Json:
        found, last, fault = array("q"), None, None
        exists = log.exists() or bool(just_rotated(log))
        try:
            for last in map(typed, read_chain(log) if exists else ()):
                if isinstance(call := last, CallLine):
                    mark = _mark(call.call_id, call.case, call.attempt, call.tool, call.decision)
                    found.append(mark)
        except (WorkFailed, BadInput) as error:
            # The report is handed on, so it names no path of this machine.
            fault = str(error).replace(str(log.parent), log.parent.name)
        return {
            "file": f"{log.parent.name}/{log.name}",
            "exists": exists,
            "lines": last.seq if last else 0,
            "head": last.hash if last else None,
            "fault": fault,
            "calls": len(self._expected),
            "missing": int((~np.isin(self._expected, found)).sum()),
            "calls_of_tries": len(self._of_tries),
            "missing_of_tries": int((~np.isin(self._of_tries, found)).sum()),
        }


def _mark(*facts: object) -> int:
    return hash(tuple(map(str, facts)))
