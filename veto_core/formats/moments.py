"""The times that bound a period, as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

_WHOLE_MINUTE_OR_SECOND = re.compile(
    r"(?:[\dW]{8}|[\dW-]{10})\D\d\d:?\d\d(?P<second>:?\d\d)?(?![:.,\d])"
)


def moment(text: str, *, end: bool = False) -> datetime:
    """An ISO 8601 date or time, in UTC unless it says otherwise. Raises ValueError.

    A date alone stands for the start of its day, or with `end` for its last instant. With
    `end`, a time takes in its whole minute or second too: pages show times without their fraction.
    """
    text = text.strip()
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.max if end else time.min, UTC)
    try:
        found = datetime.fromisoformat(text)
        if end and (given := _WHOLE_MINUTE_OR_SECOND.match(text)):
            found = found.replace(
                second=found.second if given["second"] else 59, microsecond=999999
            )
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "is not a time. Write a date such as 2026-03-14, or a time such as 2026-03-14T09:30Z."
        ) from None
