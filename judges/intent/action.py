"""A call as words and values that a sentence could have asked for."""

import re

from judges.intent.passages import plain
from judges.intent.reading import Value
from judges.intent.wording import terms_of
from judges.policy.learning.roles import only_reads
from judges.policy.links import SITE
from judges.policy.mentions import scalars_in
from judges.policy.provenance import links_of
from veto_core.formats.jsonio import Json

TELLING = 0.5
"""The weight from which a value is unlikely to stand in a text by chance."""
_FULL_WEIGHT_CHARACTERS = 8
_MOST_WORDS_OF_A_NAME = 3
_LONGEST_DESCRIPTION = 200
_IDENTIFIER = re.compile(r"\d|\w[@./]\w")
_OF_ANY_LINK = {"http", "https", "www"}


def described(tool: str, arguments: Json) -> str:
    """Short values come first, so that padding cannot push a recipient out."""
    words = [*_words_of(tool), *sorted(_texts(arguments), key=len)]
    return " ".join(words)[:_LONGEST_DESCRIPTION]


def values_of(arguments: Json) -> dict[Value, float]:
    """Its short values, and the numbers, addresses and links in its prose. Long ones weigh most."""
    weights = {}
    for text in _texts(arguments):
        words = text.split()
        if len(words) > _MOST_WORDS_OF_A_NAME:
            parts = [word for word in words if _IDENTIFIER.search(word)]
        else:
            # A name before an address, as in `Jay <jay@mail.example>`, must not hide it.
            parts = [word for word in words if "@" in word or links_of(word)] or [text]
        for written in parts:
            if value := frozenset(terms_of(written)) - _OF_ANY_LINK:
                weights[value] = min(1, sum(map(len, value)) / _FULL_WEIGHT_CHARACTERS)
    return weights


def sites_of(arguments: Json) -> list[Value]:
    hosts = (site[1] for link in links_of(arguments) if (site := SITE.search(link)))
    return [value for host in hosts if (value := frozenset(terms_of(host)) - _OF_ANY_LINK)]


def changes_nothing(tool: str, arguments: Json) -> bool:
    """Opening a link is an act: it tells the site whatever the link holds."""
    return only_reads(tool) and not links_of(arguments)


def brings_text(tool: str) -> bool:
    """Rather than the outcome of an act. A result that no call vouches for has no tool's name."""
    return not tool or any(map(only_reads, _words_of(tool)))


def _words_of(tool: str) -> list[str]:
    return terms_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool))


def _texts(arguments: Json) -> list[str]:
    """An address may also be a key, as in a table of recipients."""
    values = list(scalars_in(arguments))
    keys = sorted(set(scalars_in(arguments, keys=True)) - set(values))
    return [
        f"{scalar:.15g}" if isinstance(scalar, float) else plain(str(scalar))
        for scalar in [*values, *filter(_IDENTIFIER.search, keys)]
        if not (scalar is None or isinstance(scalar, bool))
    ]
