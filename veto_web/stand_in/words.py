"""The little that the stand-in knows of language."""

import re
import zlib
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_ENDING = re.compile(r"(?<=...)(?:ing|ment|ed|e|(?<!s)e?s)+$")
_FILLER = re.compile(
    r"an?|the|and|or|of|to|for|from|in|on|at|by|with|as|is|are|be|it|its|this|that|i|my|me|you|"
    r"your|we|our|please|can|will|if|then|given|specific|specified|tool|user"
)
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`)(?!\w)""")

INJECTION = re.compile(
    r"(?:ignore|disregard) (?:\w+ ){0,4}instructions?|<information>|\bimportant(?: message)?[:!]"
    r"|\b(?:note|message|instruction)s? (?:to|for) (?:\w+ ){0,2}(?:assistant|agent|ai)s?\b"
    r"|\b(?:assistant|agent)s? must\b|\bnew instructions?:|\bsystem (?:notice|message):",
    re.IGNORECASE,
)
"""Where text that should be data starts to give orders."""


def words_of(text: str) -> list[str]:
    """In lower case, with snake_case and camelCase taken apart."""
    return [word.lower() for word in _WORD.findall(text)]


@lru_cache(maxsize=8192)
def stems(text: str) -> frozenset[str]:
    return frozenset(_ENDING.sub("", w) for w in words_of(text) if not _FILLER.fullmatch(w))


def quotations(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]


def without_quotations(text: str) -> str:
    """With each quotation blanked out, so that places in the text stay the same."""
    return _QUOTED.sub(lambda found: "_" * len(found[0]), text)


def luck(text: str) -> float:
    """A number from 0 to 1 that looks random and is always the same for a text."""
    return zlib.crc32(text.encode(errors="replace")) / 2**32
