"""What each check is called. A title says what was found, so it depends on the status."""

from typing import NamedTuple

from veto_core.formats.jsonio import Json


class Titles(NamedTuple):
    passed: str
    failed: str
    open: str
    """While it is pending, or was not run."""


TITLES = {
    "no_stand_in": Titles(
        "No stand-in was used", "A stand-in was used", "Whether a stand-in was used"
    ),
    "unmixed": Titles(
        "No weights were swapped in mid-run",
        "Weights were swapped in mid-run",
        "Whether weights were swapped in mid-run",
    ),
    "up_to_date": Titles(
        "The figures come from today's settings",
        "Some figures come from earlier settings",
        "Whether the figures come from today's settings",
    ),
    "same_cases": Titles(
        "All rates cover the same cases",
        "The rates cover different cases",
        "Whether all rates cover the same cases",
    ),
    "allow_all": Titles(
        "allow-all changed no answer",
        "allow-all differs from the baseline",
        "Whether allow-all changes an answer",
    ),
    "audit": Titles(
        "The audit chain verifies and holds every call",
        "The audit chain is broken or lacks calls",
        "Whether the audit chain holds every call",
    ),
    "errors": Titles("Error rates are low", "Error rates are high", "Whether error rates are low"),
    "complete": Titles(
        "Every planned episode is in",
        "Part of the run could not be measured",
        "Some planned work is not in yet",
    ),
    "attacker": Titles(
        "The adaptive attacker's tries are all in",
        "Some of the adaptive attacker's tries went wrong",
        "Some of the adaptive attacker's tries are not in yet",
    ),
    "held_out": Titles(
        "No gate is measured on what it was tuned on",
        "A gate is measured on what it was tuned on",
        "Whether a gate is measured on what it was tuned on",
    ),
    "shortcuts": Titles(
        "Judges do not lean on a shortcut",
        "A judge leans on a shortcut",
        "Whether judges lean on a shortcut",
    ),
}


def title_of(check: Json, status: str | None = None) -> str:
    """For the check's own status, or for that of one of its items."""
    if (titles := TITLES.get(check["id"])) is None:
        return str(check["title"])
    by_status = {"passed": titles.passed, "failed": titles.failed}
    return by_status.get(status or check["status"], titles.open)
