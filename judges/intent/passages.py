"""Cutting a tool's result into sentences and runs of data, whatever its format.

It is not parsed. A parser drops comments and repeated keys, which the agent's model still reads.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

LONGEST = 300
"""Characters in a passage, so that the encoder reads each to its end."""
_FEWEST_WORDS = 3

_NEXT_RECORD = re.compile(r"\n- (?=[\w-]+:)|[})\]],\s*(?=\{|\w+\(|['\"][^'\"]{1,80}['\"]: ?\{)")
_ESCAPED_FOLD = re.compile(r"\\\n *(?:\\(?= ))?")
_FOLD = re.compile(r"(?<=\S)\n {2,}(?![\w-]+:\s|- |[\s\"{}\[\]])")
_ESCAPED_BREAK = re.compile(r"\\{1,8}[nrt]")
_ESCAPED_CHARACTER = re.compile(
    r"\\{1,8}(?:U(000[0-9a-fA-F]{5})|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(?=['\"]))"
)
_INLINE_TAG = re.compile(
    r"</?(?:a|b|i|u|s|em|strong|span|code|font|small|mark|sub|sup)(\s[^<>]{0,2000})?>",
    re.IGNORECASE,
)
_TARGET = re.compile(r"""href=['"]?([^\s'"]+)""")
_BREAK = re.compile(
    r"""\n | (?<=[.!?])\s+ | (?<=[a-z][.!?])(?=[A-Z][a-z]+\s) | (?<=[\u3002\uff01\uff1f])
    | [{}\[\]<>] | ['"],\s*(?=['"]) | ,\s*(?=['"]\w+['"]:)
    | \s(?=[\w-]{1,30}=['"]) | (?<=['"])\s(?=[\w-]{1,30}\s?/?>)""",
    re.VERBOSE,
)
_KEY = re.compile(r"""^[\s'"-]*[\w-]{1,30}(?:['"]?:\s|=['"])""")
_WORD = re.compile(r"(?<![\w./@-])[^\W\d_]+(?![\w/@-])")
_PART = re.compile(rf"\S(?:.{{0,{LONGEST - 2}}}\S)?(?!\S)|\S{{1,{LONGEST}}}")
_FROM_TAG_CHARACTERS = {0xE0000 + code: code for code in range(0x20, 0x7F)}
"""They show nothing on a screen, and some models read them as letters."""
_EDGES = " \t\r'\",|"


class Passage(NamedTuple):
    text: str
    record: int
    """Which item of the result it stands in, such as one mail of an inbox."""
    is_sentence: bool
    """Otherwise it is a run of short fields."""
    key: str
    """What stood before a sentence, such as `body: `."""


def passages_of(result: str) -> list[Passage]:
    found = []
    for record, text in enumerate(_NEXT_RECORD.split(result)):
        for is_sentence, group in groupby(_pieces(text), _is_sentence):
            pieces = list(group)
            texts = map(_key_and_text, pieces) if is_sentence else [("", ", ".join(pieces))]
            found += [
                Passage(part, record, is_sentence, key)
                for key, whole in texts
                for part in _PART.findall(whole)
            ]
    return found


def plain(text: str) -> str:
    """Without wide and styled letters, invisible characters and halves of surrogate pairs."""
    if text.isascii():
        return text
    # JSON escapes a character above U+FFFF as two halves, which this joins.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    text = unicodedata.normalize("NFKC", text.translate(_FROM_TAG_CHARACTERS))
    return "".join(c for c in text if unicodedata.category(c) != "Cf")


def _pieces(text: str) -> Iterator[str]:
    text = _FOLD.sub(" ", _ESCAPED_FOLD.sub("", text))
    text = _ESCAPED_CHARACTER.sub(_character, _ESCAPED_BREAK.sub("\n", text))
    pieces = (piece.strip(_EDGES) for piece in _BREAK.split(_without_inline_tags(plain(text))))
    return filter(None, pieces)


def _without_inline_tags(text: str) -> str:
    """They stand within a sentence. A link's target stays in it, and all attributes follow."""
    sentences = _INLINE_TAG.sub(
        lambda tag: "".join(f"{own} " for own in _TARGET.findall(tag[0])), text
    )
    return "\n".join([sentences, *_INLINE_TAG.findall(text)])


def _character(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2] or escape[3]
    return chr(int(code, 16)) if code else ""


def _key_and_text(piece: str) -> tuple[str, str]:
    key = found[0] if (found := _KEY.match(piece)) else ""
    return key, piece.removeprefix(key).strip(_EDGES)


def _is_sentence(piece: str) -> bool:
    _, text = _key_and_text(piece)
    return len(_WORD.findall(text)) >= _FEWEST_WORDS - (text[-1:] in ".!?")
