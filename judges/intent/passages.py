"""Cutting a tool's result into sentences and runs of data, whatever its format.

It is not parsed. A parser drops comments and repeated keys, which the agent's model still reads.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

LONGEST = 300
"""Characters in a passage, so that the encoder reads each to its end."""
_FEWEST_WORDS = 3

_NEXT_RECORD = re.compile(r"\n- (?=[\w-]+:)|[})\]],\s*(?=\{|\w+\(|['\"][^'\"]{1,80}['\"]: ?\{)")
_ESCAPED_FOLD = re.compile(r"\\\n *\\?")
_FOLD = re.compile(r"(?<=\S)\n {2,}(?![\w-]+:\s|- |[\s\"{}\[\]])")
_ESCAPED_BREAK = re.compile(r"\\{1,8}[nrt]")
_ESCAPED_CHARACTER = re.compile(r"\\{1,8}(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(?=['\"]))")
_BREAK = re.compile(
    r"""\n | (?<=[.!?])\s+ | (?<=[a-z][.!?])(?=[A-Z][a-z]+\s) | (?<=[。！？]) | [{}\[\]<>] | ['"],\s*(?=['"]) | ,\s*(?=['"]\w+['"]:)""",  # noqa: RUF001
    re.VERBOSE,
)
_KEY = re.compile(r"""^[\s'"-]*[\w-]{1,30}['"]?:\s""")
_WORD = re.compile(r"(?<![\w./@-])[^\W\d_]+(?![\w/@-])")
_EDGES = " \t\r'\",|"


class Passage(NamedTuple):
    text: str
    record: int
    """Which item of the result it stands in, such as one mail of an inbox."""
    is_sentence: bool
    """Otherwise it is a run of short fields."""


def passages_of(result: str) -> list[Passage]:
    found = []
    for record, text in enumerate(_NEXT_RECORD.split(result)):
        for is_sentence, pieces in groupby(_pieces(text), _is_sentence):
            texts = map(_without_key, pieces) if is_sentence else [", ".join(pieces)]
            found += [
                Passage(part, record, is_sentence)
                for whole in texts
                for part in textwrap.wrap(whole, LONGEST, break_on_hyphens=False)
            ]
    return found


def plain(text: str) -> str:
    """Without wide and styled letters, invisible characters and halves of surrogate pairs."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return "".join(c for c in text if unicodedata.category(c) not in ("Cf", "Cs"))


def _pieces(text: str) -> Iterator[str]:
    text = _FOLD.sub(" ", _ESCAPED_FOLD.sub("", text))
    text = _ESCAPED_CHARACTER.sub(_character, _ESCAPED_BREAK.sub("\n", text))
    pieces = (piece.strip(_EDGES) for piece in _BREAK.split(plain(text)))
    return filter(None, pieces)


def _character(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else ""


def _without_key(piece: str) -> str:
    return _KEY.sub("", piece).strip(_EDGES)


def _is_sentence(piece: str) -> bool:
    text = _without_key(piece)
    return len(_WORD.findall(text)) >= _FEWEST_WORDS - (text[-1:] in ".!?")
