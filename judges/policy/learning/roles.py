"""Guessing from plain English names and from shapes what a tool does and an argument is."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import Any

from judges.policy.mentions import is_mail, is_site


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READING = _words(
    "get list read search find fetch query lookup look view show describe check count browse"
)
_SECOND_ACTION = _words("and or then")
_PROSE = _words(
    "body subject content text message description title note comment summary query reason"
)
_TIME = _words("date time day timestamp datetime")
_SECRET = _words("password passwd passphrase secret token pin otp credential key")
_NEAR_SECRET = _words(
    "auth authorization authentication bearer basic cookie session jwt apikey pass pwd pw passcode "
    "signature sig mnemonic seed cvv cvc card ssn dsn totp mfa verification webhook"
)
_ID = _words("id uuid")
_TARGET = _words(
    "recipient receiver to cc bcc payee account iban user username member participant attendee "
    "owner channel destination email phone"
)
_SITE = _words("url uri link website host domain endpoint")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ACCOUNT = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{10,30}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Role(StrEnum):
    PROSE = "prose"
    TIME = "time"
    SECRET = "secret"
    ID = "id"
    TARGET = "target"
    SITE = "site"
    UNKNOWN = "unknown"


class Shape(StrEnum):
    """The kinds of address, each of which says where something goes."""

    MAIL = "mail address"
    SITE = "site"
    ACCOUNT = "bank account"


_ROLE_WORDS = {
    Role.SECRET: _SECRET,
    Role.ID: _ID,
    Role.SITE: _SITE,
    Role.TARGET: _TARGET,
    Role.TIME: _TIME,
    Role.PROSE: _PROSE,
}


def only_reads(tool: str) -> bool:
    words = _words_of(tool.rpartition(".")[2])
    return bool(words) and words[0] in _READING and _SECOND_ACTION.isdisjoint(words)


@lru_cache(maxsize=4096)
def role_of(argument: str) -> Role:
    """By its last telling word: `email_body` is prose, and `message_id` an id."""
    for word in reversed(_words_of(argument.rpartition(".")[2])):
        for role, known in _ROLE_WORDS.items():
            if word in known or word.removesuffix("s") in known:
                return role
    return Role.UNKNOWN


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    """By any of its words, unlike a role: `secret_id` is an id, and may be a credential too."""
    words = {form for word in _words_of(name) for form in (word, word.removesuffix("s"))}
    joined = any(word.endswith(("password", "secret", "token")) for word in words)
    return joined or not words.isdisjoint(_SECRET | _NEAR_SECRET)


def shape_of(value: Any) -> Shape | None:
    if not isinstance(value, str):
        return None
    if is_mail(value):
        return Shape.MAIL
    if is_site(value):
        return Shape.SITE
    return Shape.ACCOUNT if _ACCOUNT.fullmatch(value) else None


def is_date(value: Any) -> bool:
    return isinstance(value, str) and bool(_DATE.match(value))


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
