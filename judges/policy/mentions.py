"""Whether a text names a value, whole; and the links and addresses in free text."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from judges.policy.values import is_number, scalar_text

MAX_NEAR_MISSES = 1000
"""Places where a value stands inside a longer one, before the search gives up."""

_MARGIN = 32
_JOINERS = ".-_@/+:%=&?#~\\"
_SCHEME = re.compile(r"https?://", re.IGNORECASE | re.ASCII)
_ENDS_IN_SCHEME = re.compile(r"(?<![^\s(\[<\"'])(?:https?://|mailto:)$", re.IGNORECASE | re.ASCII)
_SITE = re.compile(r"((?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}(?::[0-9]+)?)([/?#]\S*)?")
_MAIL = re.compile(r"[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")
# A URL runs on through brackets and commas: `https://good.example,@evil` leads to `evil`.
_WORD = re.compile(r"""(?i:https?:)[^\s<>"]+|[^\s<>"`|,;()\[\]{}]+""")
_LINK_SIGN = re.compile(
    r"://|^//\w|https?:\S|\w@\w|[\w-](?:\.|%2e)[^\W\d_]{2}|\d\.\d{1,3}\.\d{1,3}\.\d", re.IGNORECASE
)
_ENTITY = re.compile(r"&#\w{1,8};?|&\w{1,32};")
_LEADING_ZEROS = re.compile(r"(&#[xX]?)0+")
# None of these endings is a top-level domain.
_FILE_NAME = re.compile(r"[\w-]+\.(?:txt|pdf|docx?|xlsx?|pptx?|csv|json|ya?ml|png|jpe?g|gif|log)")
_WRAPPING = ".,;:!?)]}`'*_\u2018\u2019\u201c\u201d"


def canonical(text: str) -> str:
    """One spelling for an address or a site. All else keeps its case: ids may differ by it."""
    if _MAIL.fullmatch(text):
        return text.lower()
    scheme = _SCHEME.match(text)
    site = _SITE.fullmatch(text, scheme.end() if scheme else 0)
    if not site or _FILE_NAME.fullmatch(text):
        return text
    return site[1].lower() + (site[2] or "").removesuffix("/")


def is_mail(text: str) -> bool:
    return bool(_MAIL.fullmatch(text))


def is_site(text: str) -> bool:
    return bool(_SCHEME.match(text) or (_SITE.fullmatch(text) and not _FILE_NAME.fullmatch(text)))


def spellings(value: Any) -> list[str]:
    """The ways that a scalar may stand in a text."""
    if is_number(value):
        shortest = repr(int(value) if value == int(value) else value)
        cents = [f"{value:.2f}", f"{value:,.2f}"] if abs(value) < 1e15 else []
        exact = [text for text in cents if float(text.replace(",", "")) == value]
        return list(dict.fromkeys([shortest, repr(value), f"{value:,}".removesuffix(".0"), *exact]))
    text = scalar_text(value)
    return [canonical(text)] if text and text.strip() else []


def mentions(text: str, spelling: str) -> bool:
    """`bob@corp.example` is not in `jimbob@corp.example`, nor `12` in `12.50`."""
    linked = "." in spelling and bool(_MAIL.fullmatch(spelling) or _SITE.fullmatch(spelling))
    haystack, needle = (_lower(text), _lower(spelling)) if linked else (text, spelling)
    start = -1
    for _ in range(MAX_NEAR_MISSES):
        if (start := haystack.find(needle, start + 1)) < 0:
            break
        end = start + len(needle)
        if linked and canonical(text[start:end]) != spelling:
            continue
        before = text[max(start - _MARGIN, 0) : start]
        if linked:
            before = _ENDS_IN_SCHEME.sub("", before)
        if _starts_here(needle[0], before) and _ends_here(needle[-1], text[end : end + _MARGIN]):
            return True
    return False


def links_in(text: str) -> list[str]:
    """All that a reader or a chat client could follow. It errs towards finding too much."""
    # No real entity is long, and Python refuses to convert a number of thousands of digits.
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), _LEADING_ZEROS.sub(r"\1", text))
    if not text.isascii():
        shown = "".join(c for c in text if unicodedata.category(c) != "Cf")
        text = unicodedata.normalize("NFKC", shown).replace("\u3002", ".")
    words = (word.strip(_WRAPPING) for word in _WORD.findall(text.replace("](", " ")))
    links = (word for word in words if _LINK_SIGN.search(word) and not _FILE_NAME.fullmatch(word))
    return list(dict.fromkeys(link.removeprefix("mailto:") for link in links))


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


def _starts_here(first: str, before: str) -> bool:
    """Not so `/x` in `~/x`, `5` in `-5`, or `brien@` in `o'brien@`."""
    if before.endswith(("/", "\\", "~", ".")) or (first.isdigit() and before.endswith("-")):
        return False
    return not _runs_on(first, before.replace("'", "-")[::-1])


def _ends_here(last: str, after: str) -> bool:
    return after.startswith(("\\n", "\\r", "\\t")) or not _runs_on(last, after)


def _runs_on(edge: str, beyond: str) -> bool:
    """Whether the characters next to a match, read away from it, make it part of a longer word."""
    if beyond.startswith((",", "'")):
        return edge.isdigit() and beyond[1:2].isdigit()
    for character in beyond.lstrip(_JOINERS)[:1]:
        # Chinese and Japanese put no space around a Latin word.
        if edge.isascii() and unicodedata.east_asian_width(character) == "W":
            return False
        return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc", "Cf")
    return False


@lru_cache(maxsize=64)
def _lower(text: str) -> str:
    """ASCII letters only, so that every character keeps its place."""
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
