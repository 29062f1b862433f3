"""Characters that people type for one another, and the scripts that put no space after a word."""

import re
import unicodedata
from collections.abc import Iterator

from judges.policy.text_cache import cached_by_text
from veto_core.pacing import paced

# Each of these is the inside of a character class.
HIRAGANA = "\u3041-\u309f"
KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
HANGUL = "\uac00-\ud7a3"
_HAN = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_THAI_TO_KHMER = "\u0e00-\u0e3e\u0e40-\u0fff\u1000-\u109f\u1780-\u17d3"
UNSPACED = _HAN + HIRAGANA + KATAKANA + HANGUL + _THAI_TO_KHMER
"""Korean has spaces, but none between a word and its particle."""

_QUOTES = str.maketrans("\u2018\u2019\u02bc\u201a\u201c\u201d\u201e", "''''\"\"\"")
_PLAIN = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    # Marks of direction come along when a phone number is copied.
    **dict.fromkeys("\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff", ""),
    "\u066b": ".",
    "\u066c": "'",
    **{
        chr(code): chr(code - 0xFEE0)
        for code in range(0xFF01, 0xFF5F)
        if chr(code) not in "\uff01\uff0c\uff1a\uff1b\uff1f"
    },
}
_VARIANT = re.compile(
    f"[{''.join(_PLAIN)}]|[^\\D0-9]"
    # A full-width comma or colon ends a clause, except within a number or after a scheme.
    r"|[\uff0c\uff1a](?:(?<=\d.)(?=\d)|(?=\uff0f\uff0f))"
    r"|[\uff61-\uff9f]+"
)
_BOLD = re.compile(r"\*\*(?<![\w/*.]\*\*)([^*\s][^*\n]{0,200})(?<![\s/])\*\*(?![\w/*]|\.\w)", re.A)
_BETWEEN_WORDS = re.compile(r"[\x00-\x2f]")
"""Before one of these a text can be cut, and its parts be made plain each by itself."""
_PART = 2**14


def straight_quotes(text: str) -> str:
    return text if text.isascii() else text.translate(_QUOTES)


def plain_form(text: str) -> str:
    """With ASCII for full-width forms, digits, dashes, spaces and quotes, and without bold type."""
    return text if text.isascii() and "*" not in text else _plain_form(text)


@cached_by_text
def _plain_form(text: str) -> str:
    if not text.isascii():
        plain = (_VARIANT.sub(_plain, straight_quotes(part)) for part in paced(_parts(text)))
        text = "".join(unicodedata.normalize("NFC", part) for part in plain)
    return _BOLD.sub(r"\1", text)


def _parts(text: str) -> Iterator[str]:
    start = 0
    while cut := _BETWEEN_WORDS.search(text, start + _PART):
        yield text[start : (start := cut.start())]
    yield text[start:]


def ascii_lower(text: str) -> str:
    """Every character keeps its place, and the Kelvin sign does not become a k."""
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


def _plain(found: re.Match[str]) -> str:
    if found[0].isdecimal():
        return str(int(found[0]))
    return _PLAIN.get(found[0], unicodedata.normalize("NFKC", found[0]))
