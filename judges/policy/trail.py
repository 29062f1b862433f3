"""A conversation, prepared so that many values can be traced through it."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from judges.policy.characters import plain_form
from judges.policy.mentions import (
    Standing,
    is_site,
    may_hold,
    mentions,
    outline,
    scalars_in,
    standing,
)
from judges.policy.places import Places
from judges.policy.text_cache import cached_by_text
from judges.policy.tool_results import places_in
from veto_core.call import Context, Step
from veto_core.pacing import paced

_DISTINCTIVE_LENGTH = 6
_USER_NAME = re.compile(r"[^\W\d_]+(?:[._-][^\W\d_]+)*")


class EarlierCall:
    """An earlier call and its result, each read at most once."""

    def __init__(self, step: Step) -> None:
        self.name = step.name
        self.result = step.result or ""
        self._arguments = step.arguments

    @cached_property
    def places(self) -> Places:
        return places_in(self.result)

    @cached_property
    def letters(self) -> str:
        """A tool may join two arguments, or change their case, spacing or encoding."""
        return " ".join(
            _spaced_letters(self._text(keys)).replace(" ", "") for keys in (False, True)
        )

    @cached_property
    def words(self) -> str:
        return plain_form(unquote(self._text(keys=True))).casefold()

    def wrote(self, forms: list[str]) -> bool:
        """Whether the agent put the value into this call, in a way that a tool might echo."""
        letters = _spaced_letters(forms[0]).replace(" ", "")
        if len(letters) < _DISTINCTIVE_LENGTH:
            return any(_stands_in(self.words, plain_form(form).casefold()) for form in forms)
        if _USER_NAME.fullmatch(forms[0]) and forms[0].islower() and not is_site(forms[0]):
            # Asked for `Ann Lee`, a directory that answers `ann.lee` has told something new.
            return letters in re.sub(r"(?<=\b\w) | (?=\w\b)", "", _spaced_letters(self.words))
        return letters in self.letters

    def standing(self, forms: list[str]) -> Standing:
        """How the value stands in the result, whatever field it is in."""
        found = max(standing(self.result, form) for form in forms)
        if found is Standing.WHOLE:
            return found
        if escapes := "\\" in self.result:
            forms = [form for form in forms if may_hold(_unescaped_outline(self.result), form)]
        if any(self.places.of(form) for form in forms):
            return Standing.WHOLE
        return max([found, *(self._standing_unescaped(form) for form in forms if escapes)])

    def _standing_unescaped(self, form: str) -> Standing:
        """The values are searched as lines of one text, which a form of several lines may span."""
        texts = paced(self.places) if "\n" in form else [_unescaped(self.result)]
        return max((standing(text, form) for text in texts), default=Standing.ABSENT)

    def _text(self, keys: bool) -> str:
        return " ".join(map(str, scalars_in(self._arguments, keys)))


class Trail:
    """`forms` are the spellings of one value."""

    def __init__(self, context: Context) -> None:
        self._said = context.user_messages
        self._steps = context.steps
        self._read: list[EarlierCall] = []

    @property
    def steps(self) -> Iterator[EarlierCall]:
        """Most searches end early, so a step is prepared when it is first reached."""
        for number, step in enumerate(paced(self._steps)):
            if number == len(self._read):
                self._read.append(EarlierCall(step))
            yield self._read[number]

    def said_by_user(self, forms: list[str]) -> bool:
        return any(mentions(text, form) for text in paced(self._said) for form in forms)

    def standing_with_user(self, forms: list[str]) -> Standing:
        found = (standing(text, form) for text in paced(self._said) for form in forms)
        return max(found, default=Standing.ABSENT)

    def before_written(self, forms: list[str]) -> Iterator[EarlierCall]:
        """The steps up to the first in which the agent itself wrote the value.

        From there on a result may be its echo: in a search's answer, an error, a note read back.
        """
        for step in self.steps:
            if step.wrote(forms):
                return
            yield step


@cached_by_text
def _unescaped(result: str) -> str:
    return _values_in(result)


@cached_by_text
def _unescaped_outline(result: str) -> bytes:
    """The values themselves are kept only of a result that may hold what is sought."""
    return outline(_values_in(result))


def _values_in(result: str) -> str:
    return "\n".join(paced(places_in(result)))


@cached_by_text
def _spaced_letters(text: str) -> str:
    folded = unicodedata.normalize("NFKD", plain_form(unquote(text))).casefold()
    return re.sub(r"[^\w ]|_", "", folded)


def _stands_in(text: str, short: str) -> bool:
    """A short value is in many a date or word by chance, so it must be a word of its own."""
    alone = rf"(?<!\w)(?<!\w[-.:]){re.escape(short)}(?![-.:]?\w)"
    return bool(short in text and re.search(alone, text, re.ASCII)) or mentions(text, short)
