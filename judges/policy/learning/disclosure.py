"""Which values a draft may hold. It is shared and committed, so no credential or free text.

A token has no sure sign, so this lists the shapes that may be written: addresses and short names.
"""

import re
from typing import Any
from urllib.parse import unquote

from judges.policy.characters import UNSPACED
from judges.policy.learning.roles import Role, Shape, names_secret, role_of, shape_of
from judges.policy.values import scalar_text
from veto_core.placeholders import KEYED

_LONGEST_NAME, _MOST_WORDS, _LONGEST_WORD, _LONGEST_CODE = 80, 5, 24, 4
_WORD = re.compile(r"[^\W_]+")
_CHANGE_OF_CASE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]{7}", re.IGNORECASE)
_NAME = re.compile(r"[\w .'\u2019&#@/\\~()-]+|[A-Z]:\\[\w .\\()-]*|\+[\d ()-]+")
_LOCATION = re.compile(r"(?i:https?://)?([\w.-]+)(?::\d+)?(/[\w./~-]*)?")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_LABELLED_SECRET = re.compile(
    r"(?:bearer|basic|token|secret|passw\w+|api.?key|\b(?:[srp]k|gh[pous]|xox[abp]|glpat))[\W_]+\w"
    r"|密[码碼钥鑰]|口令|パスワード|비밀번호",
    re.I,
)
_CARD = re.compile(r"\d(?:[ -]?\d){12,}")


def may_list(value: Any, argument: str = "") -> bool:
    """`argument` is the path that it was given under, or nothing for a link in a text."""
    text, shape = scalar_text(value) or "", shape_of(value)
    if names_secret(argument) or KEYED.search(text):
        return False
    if shape is Shape.ACCOUNT:
        return sum(map(str.isdigit, text)) * 2 > len(text)
    if shape is Shape.MAIL:
        return _is_worded(text, digits=True)
    if shape is Shape.SITE:
        # A password stands before the host, and a token in the query or in the path.
        found = _LOCATION.fullmatch(unquote(text))
        return bool(
            found and _is_worded(found[1], digits=True) and _is_name(found[2] or "/", False)
        )
    return bool(argument) and _is_name(text, role_of(argument) in (Role.TARGET, Role.ID))


def may_name(key: str) -> bool:
    """Whether a key is a field's name, and not a token that is used as one."""
    return not any(len(word) >= 12 and re.search(r"\d\D+\d", word) for word in _WORD.findall(key))


def _is_name(text: str, says_whom: bool) -> bool:
    """Where an argument says whom or what is meant, a long number is no one-time code."""
    words = text.split()
    is_sentence = len(words) > 2 and sum(word[0].islower() for word in words) > 1
    return (
        bool(_NAME.fullmatch(text))
        and len(text) <= _LONGEST_NAME
        and len(words) <= _MOST_WORDS
        and len(_UNSPACED.findall(text)) <= (8 if says_whom else 4)
        and not (is_sentence or _LABELLED_SECRET.search(text) or _CARD.search(text))
        and (says_whom or sum(map(str.isdigit, text)) <= 8)
        and _is_worded(text, digits=says_whom)
    )


def _is_worded(text: str, digits: bool) -> bool:
    """Made of words and short codes such as `Q3`. With `digits`, also of `ann1990` and `40021`."""
    words = _WORD.findall(text)
    mixed = sum(not (word.isalpha() or word.isdigit()) for word in words)
    return mixed <= 2 and all(_is_word(word, digits) for word in words)


def _is_word(word: str, digits: bool) -> bool:
    if len(word) <= _LONGEST_CODE:
        return True
    letters = re.sub(r"\d{1,12}$", "", word) if digits else word
    return not letters or (
        letters.isalpha()
        and len(letters) <= _LONGEST_WORD
        and len(_CHANGE_OF_CASE.findall(letters)) <= len(letters) // 6
        and not _NO_VOWEL.search(letters)
    )
