"""A conversation, prepared so that many values can be traced through it."""

import unicodedata
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from urllib.parse import unquote

from judges.policy.mentions import mentions, scalars_in
from judges.policy.results import Place, places_in
from veto_core.call import Context, Step

_DISTINCTIVE_LENGTH = 6


class Passed:
    """An earlier call and its result, each read at most once."""

    def __init__(self, step: Step) -> None:
        self.name = step.name
        self.result = step.result or ""
        self._arguments = step.arguments

    @cached_property
    def places(self) -> Mapping[str, set[Place]]:
        return places_in(self.result)

    @cached_property
    def letters(self) -> str:
        """A tool may join two arguments, or change their case, spacing or encoding."""
        return " ".join(_letters(self._text(keys)) for keys in (False, True))

    @cached_property
    def words(self) -> str:
        return self._text(keys=True).casefold()

    def _text(self, keys: bool) -> str:
        return " ".join(map(str, scalars_in(self._arguments, keys)))


class Trail:
    """`forms` are the spellings of one value."""

    def __init__(self, context: Context) -> None:
        self._said = context.user_messages
        self._steps = [Passed(step) for step in context.steps]

    def said_by_user(self, forms: list[str]) -> bool:
        return any(mentions(text, form) for text in self._said for form in forms)

    def before_written(self, forms: list[str]) -> Iterator[Passed]:
        """The steps up to the first in which the agent itself wrote the value.

        From there on a result may be its echo: in a search's answer, an error, a note read back.
        """
        letters = _letters(forms[0])
        for step in self._steps:
            if len(letters) >= _DISTINCTIVE_LENGTH:
                written = letters in step.letters
            else:
                written = any(_stands_in(step.words, form.casefold()) for form in forms)
            if written:
                return
            yield step


@lru_cache(maxsize=1024)
def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", unquote(text)).casefold()))


def _stands_in(text: str, short: str) -> bool:
    """A short value is in many a date or word by chance, so it must be a word of its own."""
    return short in text and (mentions(text, short) or short in text.split())
