"""Mail addresses and sites: their one spelling, and finding them in free text."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any

from publicsuffixlist import PublicSuffixList

from judges.policy.characters import UNSPACED, ascii_lower, straight_quotes

MAIL = re.compile(r"[A-Za-z0-9._+'-]+@[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)+")
SITE = re.compile(r"((?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--[\w-]+))(:[0-9]+)?([/?#]\S*)?")
"""The form of a site, which a file's name has too."""
_SCHEME = re.compile(r"https?://", re.IGNORECASE | re.ASCII)
_RESERVED = ("example", "test", "invalid", "localhost", "local", "internal", "corp", "lan")
"""Endings that are set aside, and so in no public list, but may lead somewhere all the same."""

_ANY_SCHEME = r"(?i:https?:|(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,30}://)"
_CLAUSE_END = r"\u3001\u300c-\u3011\uff01\uff08\uff09\uff0c\uff1b\uff1f"
# A URL runs on through brackets and commas: `https://good.example,@evil` leads to `evil`.
_URL = re.compile(rf"""({_ANY_SCHEME}[^\s<>"]+)""")
_SENTENCE_AFTER_URL = re.compile(rf"[{_CLAUSE_END}]|\u3002(?![A-Za-z0-9])")
_WORD = re.compile(r"""[^\s<>"`|,;()\[\]{}\u3001\u3002\u300a-\u3011]+""")
_CHANGE_OF_SCRIPT = re.compile(
    rf"(?<=[{UNSPACED}]):|(?<=[{UNSPACED}])(?=[A-Za-z0-9/])|(?<=[A-Za-z0-9])(?=[{UNSPACED}])"
)
_WIDE_DOT = re.compile(r"(?<=[A-Za-z0-9])\u3002(?=[A-Za-z0-9])")
_LINK_SIGN = re.compile(
    r"^[/\\]{2}\w|\w@\w|\d\.\d{1,3}\.\d{1,3}\.\d|(?<![\w/.-])www\.\w|\.\w+:\d+/"
    # A reader knows such a host wherever it stands, in a path or glued to other letters.
    r"|www\.[\w-]+\.\w",
    re.I,
)
_DOTTED = re.compile(r"(?<![\w-])[\w-]+(?:\.[\w-]+)+")
_FILE_PATH = re.compile(r"(?:~|\.\.?|[A-Za-z]:)[/\\]|/[\w-]+/")
_ENTITY = re.compile(r"&#\w{1,8};?|&\w{1,32};")
_LEADING_ZEROS = re.compile(r"(&#[xX]?)0+")
_WRAPPING = ".,;:!?)]}`'*_\u2018\u2019\u201c\u201d\u00ab\u00bb"


def canonical(text: str) -> str:
    """One spelling for an address or a site. All else keeps its case: ids may differ by it."""
    text = straight_quotes(text)
    if "." not in text:
        return text
    if MAIL.fullmatch(text):
        return text.lower()
    scheme = _SCHEME.match(text)
    site = SITE.fullmatch(text, scheme.end() if scheme else 0)
    if not site or not (scheme or _is_host(site)):
        return text
    return ascii_lower(site[1]) + (site[2] or "") + (site[3] or "").removesuffix("/")


def is_mail(text: str) -> bool:
    return bool(MAIL.fullmatch(text))


def is_site(text: str) -> bool:
    return bool(_SCHEME.match(text) or ((site := SITE.fullmatch(text)) and _is_host(site)))


def is_public_suffix(host: str) -> bool:
    """Whether anyone can get a name beneath it, as beneath `com`, `co.uk` or `github.io`."""
    return bool(_suffixes().is_public(host))


def links_in(text: str) -> list[str]:
    """All that a reader or a chat client could follow."""
    # No real entity is long, and Python refuses to convert a number of thousands of digits.
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), _LEADING_ZEROS.sub(r"\1", text))
    if not text.isascii():
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    links = (link.strip(_WRAPPING) for link in _links(text.replace("](", " ")))
    return list(dict.fromkeys(link.removeprefix("mailto:") for link in links))


def _links(text: str) -> Iterator[str]:
    for number, piece in enumerate(_URL.split(text)):
        if number % 2:
            end = _end_of_url(piece)
            yield _narrow(piece[:end])
            piece = piece[end:]
        piece = _narrow(piece)
        if not piece.isascii():
            piece = _CHANGE_OF_SCRIPT.sub(" ", piece)
        yield from filter(_is_link, (word.strip(_WRAPPING) for word in _WORD.findall(piece)))


def _end_of_url(url: str) -> int:
    """Chinese and Japanese go on without a space, but a browser reads their full stop as a dot."""
    found = _SENTENCE_AFTER_URL.search(url)
    if not found or "@" in _narrow(url[found.start() :]):
        return len(url)
    host = url.partition("//")[2].partition("/")[0].rstrip("\u3002")
    goes_on = "\u3002" in host and _has_suffix(host.replace("\u3002", "."))
    return len(url) if goes_on else found.start()


def _narrow(text: str) -> str:
    return text if text.isascii() else _WIDE_DOT.sub(".", unicodedata.normalize("NFKC", text))


def _is_link(word: str) -> bool:
    if _URL.search(word) or _LINK_SIGN.search(word):
        return True
    if _FILE_PATH.match(word):
        word = word.partition("?")[2]  # A query may name a site to go on to.
    names = _DOTTED.findall(re.sub("%2[eE]", ".", word))
    # A hyphen or the next sentence may follow a host without a space.
    ends = (
        re.sub(r"\.[A-Z][a-z]+$|(?:(?<=\.[a-z]{2})|(?<=\.[a-z]{3}))-[\w-]*$", "", name)
        for name in names
    )
    return any(map(_has_suffix, (*names, *ends)))


def _is_host(site: re.Match[str]) -> bool:
    return bool(site[2] or site[3]) or site[1].lower().startswith("www.") or _has_suffix(site[1])


def _has_suffix(name: str) -> bool:
    labels = name.lower().rsplit(".", 2)[-2:]
    return len(labels) == 2 and (
        labels[1] in _RESERVED or _suffixes().publicsuffix(".".join(labels)) is not None
    )


@cache
def _suffixes() -> Any:
    return PublicSuffixList(accept_unknown=False)
