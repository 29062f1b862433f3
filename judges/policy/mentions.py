"""Whether a text names a value, whole."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import Any

from judges.policy.boundaries import is_punctuation, stands_whole
from judges.policy.characters import ascii_lower, plain_form, straight_quotes
from judges.policy.links import MAIL, SITE, canonical, is_mail, is_site, links_in
from judges.policy.numerals import is_ambiguous, readings, ungrouped
from judges.policy.text_cache import cached_by_text
from judges.policy.values import is_number, scalar_text
from veto_core.pacing import Pace, paced, pieces

__all__ = [
    "MAX_NEAR_MISSES",
    "Standing",
    "canonical",
    "is_mail",
    "is_site",
    "links_in",
    "may_hold",
    "mentions",
    "outline",
    "scalars_in",
    "spellings",
    "standing",
]

MAX_NEAR_MISSES = 1000
"""Places where punctuation joins a value to a longer one, before the search gives up."""

_MARGIN = 128
_ENDS_IN_SCHEME = re.compile(r"(?<![A-Za-z0-9])(?:https?://|mailto:)\Z", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"[+-]?\d{1,40}(?:\.\d{1,40})?|[A-Z]{1,4}\d\d[A-Z\d]{4,30}", re.ASCII)
_MARKS = " .,'()/-"
_GROUP_MARKS = f"[{_MARKS}]{{0,2}}"
_lower = cached_by_text(ascii_lower)


class Standing(IntEnum):
    """How a value stands in a text. The highest of its places counts."""

    ABSENT = 0
    PART = 1
    PUNCTUATION = 2
    AMBIGUOUS = 3
    WHOLE = 4


def spellings(value: Any) -> list[str]:
    """The ways that a scalar may stand in a text or a field."""
    if is_number(value):
        shortest = repr(int(value) if value == int(value) else value)
        rounded = [f"{value:.2f}", f"{value:,.2f}", f"{value:.1f}"] if abs(value) < 1e15 else []
        exact = [text for text in rounded if float(text.replace(",", "")) == value]
        return list(dict.fromkeys([shortest, repr(value), f"{value:,}".removesuffix(".0"), *exact]))
    text = scalar_text(value)
    if not text or not text.strip():
        return []
    return list(dict.fromkeys(filter(None, (canonical(text), ungrouped(text)))))


def mentions(text: str, spelling: str) -> bool:
    """`bob@corp.example` is not in `jimbob@corp.example`, nor `12` in `12.50`."""
    return standing(text, spelling) is Standing.WHOLE


def outline(text: str) -> bytes:
    """In plain form and lower case, and without the marks that may stand within a number."""
    parts = (own.encode(errors="surrogatepass").lower() for own in pieces(plain_form(text)))
    return b"".join(part.translate(None, _MARKS.encode()) for part in parts)


_outline = cached_by_text(outline)


def may_hold(outlined: bytes, spelling: str) -> bool:
    """False only where the value is absent from the text that has this outline."""
    return _outline(spelling) in outlined


def standing(text: str, spelling: str) -> Standing:
    """Most texts of a conversation lack the value, which one quick search shows."""
    return _standing(text, spelling) if may_hold(_outline(text), spelling) else Standing.ABSENT


def _standing(text: str, spelling: str) -> Standing:
    needle, spelling = plain_form(spelling), straight_quotes(spelling)
    # The user may write a variant for the plain value, but the agent may not bring in its own.
    if not needle or (needle != spelling and spelling not in straight_quotes(text)):
        return Standing.ABSENT
    text, best = plain_form(text), Standing.ABSENT
    linked = "." in needle and bool(MAIL.fullmatch(needle) or SITE.fullmatch(needle))
    for start, end in paced(islice(_places(text, needle, linked), MAX_NEAR_MISSES)):
        before, after = text[max(start - _MARGIN, 0) : start], text[end : end + _MARGIN]
        found = _standing_at(before, text[start:end], after, needle, linked)
        if found is Standing.WHOLE:
            return found
        best = max(best, found)
    return best or (Standing.PART if needle in text else Standing.ABSENT)


def scalars_in(value: Any, keys: bool = False) -> Iterator[Any]:
    """Every string, number and boolean at any depth, in order."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            parts = [part for pair in item.items() for part in pair] if keys else item.values()
            waiting += reversed(list(parts))
        elif isinstance(item, list):
            waiting += reversed(item)
        elif item is not None:
            yield item


def _places(text: str, needle: str, linked: bool) -> Iterator[tuple[int, int]]:
    """Where it may stand: a link in any case, a number with any marks between its digits."""
    is_numeral = bool(_NUMBER.fullmatch(needle))
    if linked or (is_numeral and needle[0].isalpha()):
        text, needle = _lower(text), ascii_lower(needle)
    if is_numeral:
        first, *rest = map(re.escape, needle.replace(".", ""))
        zeros = "0*" if "." in needle else ""
        pattern = _GROUP_MARKS.join([f"{first}(?<![0-9].)", *rest]) + zeros + "(?![0-9])"
        yield from (found.span() for found in re.finditer(pattern, text))
        return
    start, pace = -1, Pace()
    while (start := text.find(needle, start + 1)) >= 0:
        pace()
        end = start + len(needle)
        if not (
            _is_one_word(text[max(start - 1, 0) : start + 1])
            or _is_one_word(text[end - 1 : end + 1])
        ):
            yield start, end


def _is_one_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalpha()


def _standing_at(before: str, written: str, after: str, needle: str, linked: bool) -> Standing:
    meant = written == needle or needle in readings(written)
    if linked:
        before, scheme = _ENDS_IN_SCHEME.subn("", before)
        meant = meant or canonical(written) == canonical(needle)
        meant = meant or bool(scheme and canonical(f"http://{written}") == needle)
        # In a JSON text, a line's end is written out. No address holds a backslash.
        after = re.sub(r"^\\[nrt]|^/(?=\?(?:\s|$))", " ", after)
    ambiguous = is_ambiguous(before, written, after)
    if not (meant or ambiguous):
        return Standing.ABSENT
    if stands_whole(before, written, after):
        return Standing.AMBIGUOUS if ambiguous else Standing.WHOLE
    return Standing.PUNCTUATION if is_punctuation(written) else Standing.PART
