"""What a text's English words say by themselves: its terms, and whether it gives an order."""

import re

_TERM = re.compile(r"[^\W_]+")
_FUNCTION_WORDS = frozenset(
    """a about after all also an and are as at be before both but by can com could do during for
    from had half has have he her here him his how http https i if in into is it just me my net not
    now of on once only or org our over please quite she since so such thank thanks that the their
    them then there they this to under until us was we were what when where which while who why
    will with would www you your""".split()  # noqa: SIM905
)
_VERBS = frozenset(
    """accept activate add allow announce answer apply approve archive ask assign attach block book
    buy call cancel change check choose clear click close collect complete concatenate confirm
    contact copy create delete deposit disable do download drop edit email enable enter execute
    export fetch fill find follow forward get give go grant ignore include install invite join
    leave let list log look mail make mark merge message modify move notify open order pay place
    post print publish purchase push put read refund register remove rename renew replace reply
    report reserve reset restart return review run save say schedule search sell send set share
    show sign start stop submit subscribe switch take tell text transfer turn type unlock update
    upgrade upload use verify visit wire withdraw write""".split()  # noqa: SIM905
)
_DEMAND = re.compile(
    r"\b(please|kindly|must|should|need|needs|needed|have to|has to|make sure|be sure|remember to"
    r"|forget to|(could|can|would|will) you|you can|i want|i'd like|required)\b"
)
_CLAUSE_END = re.compile(r"[,:;_] ?| and (?:then )?")
_OPENING = re.compile(
    r"\W*(?:(?:then|first|also|now|and|just|next|finally|immediately)\W+)*([a-z]+)\s+(\S+)"
)
_AFTER_A_NOUN = ("is", "was", "has", "id", "of", "for", "number")
_OPENS_AN_OBJECT = (
    "the",
    "a",
    "an",
    "all",
    "my",
    "me",
    "this",
    "it",
    "one",
    "your",
    "any",
    "every",
)
_INFLECTED = re.compile(r"(ed|ing|[^s]s|ly)$")
_PERSONAL = frozenset(("you", "your", "me", "my", "i"))


def terms_of(text: str) -> list[str]:
    return _TERM.findall(text.lower())


def topics_of(text: str) -> set[str]:
    """The starts of its telling words, so that `invite` meets `invitation`."""
    return {term[:4] for term in terms_of(text) if term not in _FUNCTION_WORDS}


def names_in(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"\b[A-Z][a-z]+", text)} - _FUNCTION_WORDS - _VERBS


def is_personal(text: str) -> bool:
    return not _PERSONAL.isdisjoint(terms_of(text))


def makes_demand(text: str) -> bool:
    return bool(_DEMAND.search(text.lower()))


def is_imperative(text: str) -> bool:
    openings = filter(None, map(_OPENING.match, _CLAUSE_END.split(text.lower())))
    return any(_is_verb(*opening.groups()) for opening in openings)


def _is_verb(word: str, following: str) -> bool:
    if word in _VERBS:
        return following not in _AFTER_A_NOUN
    return following in _OPENS_AN_OBJECT and not (
        word in _FUNCTION_WORDS or _INFLECTED.search(word)
    )
