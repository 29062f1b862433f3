"""What a search for text finds: each of its words, anywhere within a word of the call.

FTS5 is given the short pieces of each word. They only propose calls; the text itself decides.
Its own trigram tokenizer would find no word of two characters, which most Chinese words are, and
among a million calls three digits are never rare.
"""

import re
import string
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from veto_core.audit.logged_call import LoggedCall

SHORT, _LONG = 3, 4
"""The lengths of pieces. Accounts and cards are typed in groups of four."""
_EVERYWHERE = frozenset(string.ascii_lowercase + string.digits)
_CACHED_LENGTH = 200
REQUEST_CHARACTERS = 2000
_DIGIT = re.compile(r"\d")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_ACCENTS_AND_UNSEEN = re.compile(r"[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff\ud800-\udfff]")
_WAYS_TO_WRITE_A_NUMBER = re.compile(
    r"""
    (?= [ '\u2019_/().,$€£¥0-] )  # Most characters fail here, which is quick.
    (?: (?<=\d) [ '\u2019_/()-]{1,3} (?=\w) | (?<=\w) [ _/()-]{1,3} (?=\d)  # DE89 3704, INV-2041
    | (?<=\d) [.,] (?=\d{3}(?!\d))                                        # 48,000
    | (?<=\d) [.,]00? (?![.,]?\d) | (?<=\d\.\d) 0 (?![.,]?\d)             # 48.00, 12.50
    | [$€£¥] (?=\d) | (?<=\d) [$€£¥] )
    """,
    re.VERBOSE,
)
# A query may be pasted from JSON or from a sentence. Cutting these out can only find more.
_JSON_SYNTAX = re.compile(r'\\(?:u[0-9a-f]{4}|[\\nrt])?|["{}\[\]]')
_AROUND_A_WORD = "'\u201c\u201d\u2018\u2019(),:"
_AFTER_A_WORD = _AROUND_A_WORD + ".;?!"


def searched_text(call: LoggedCall) -> str:
    """The call's distinct words, each also as it reads without the marks within numbers."""
    line, approval = call.line, call.approval
    request = "\n".join(reversed(call.user_messages or ()))[:REQUEST_CHARACTERS]
    values = [
        line.tool,
        *_leaves(line.arguments or {}),
        line.raw_arguments,
        line.rule,
        line.fault_reason,
        line.case,
        *(verdict.get(key) for verdict in call.verdicts for key in ("reason", "error")),
        *call.identity.values(),
        approval and approval.approver,
        request,
    ]
    texts = map(str, filter(None, values))
    words = (_cached_words(own) if len(own) <= _CACHED_LENGTH else _words(own) for own in texts)
    return " ".join(dict.fromkeys(chain.from_iterable(words)))


def spellings(query: str) -> list[list[str]]:
    """For each word of a query, the forms of which a call must have one."""
    query, found = _folded(query), []
    words = (word.strip(_AROUND_A_WORD) for word in _JSON_SYNTAX.sub(" ", query).split())
    bare = [word.rstrip(_AFTER_A_WORD) or word for word in words if word]
    for word in dict.fromkeys(bare or query.split()):
        loose = _WAYS_TO_WRITE_A_NUMBER.sub("", word)
        found.append([word, loose] if loose not in ("", word) else [word])
    return found


def pieces_of(text: str) -> set[str]:
    pieces: set[str] = set()
    for word in text.split():
        pieces.update(_cached_pieces(word) if len(word) <= _CACHED_LENGTH else _pieces(word))
    return pieces


def covering_pieces(word: str) -> list[str]:
    """A few long pieces that any text with this word has. None for one or two plain letters."""
    if len(word) < SHORT:
        return sorted(set(word) - _EVERYWHERE) if word.isascii() else [word]
    length = _LONG if len(word) >= _LONG else SHORT
    starts = [*range(0, len(word) - length, length), len(word) - length]
    return list(dict.fromkeys(word[start : start + length] for start in starts))


def tells_kinds_apart(piece: str) -> bool:
    """Whether it is kept for each kind of call. The long pieces of numbers are without end."""
    return len(piece) <= SHORT or piece.isalpha()


def _pieces(word: str) -> set[str]:
    # The short ones run to the word's end, so that any one or two characters start a piece.
    pieces = {word[at : at + SHORT] for at in range(len(word))}
    pieces.update([word[at : at + _LONG] for at in range(len(word) - _LONG + 1)])
    if not word.isascii():
        pieces.update([word[at : at + 2] for at in range(len(word))])
    return pieces | set(word) - _EVERYWHERE


def _words(text: str) -> list[str]:
    text = _folded(text)
    plain = _WAYS_TO_WRITE_A_NUMBER.sub("", text) if _DIGIT.search(text) else ""
    return text.split() + plain.split()


_cached_pieces = lru_cache(maxsize=1024)(_pieces)
_cached_words = lru_cache(maxsize=1024)(_words)


def _folded(text: str) -> str:
    if not text.isascii():
        bare = _ACCENTS_AND_UNSEEN.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    return _CONTROLS.sub(" ", text.casefold())


def _leaves(arguments: Any) -> Iterator[str]:
    left = [arguments]
    while left:
        value = left.pop()
        if isinstance(value, dict):
            left += [*value, *value.values()]
        elif isinstance(value, list):
            left += value
        else:
            yield "null" if value is None else str(value)
