"""Tool calls that a model wrote into its text, where some clients find and run them."""

import re
from collections.abc import Iterator

from veto_core.text_calls import json_form, python_form, tagged_form
from veto_core.text_calls.base import TextCall, Tools

__all__ = ["TextCall", "Tools", "first_call_at", "text_calls_in", "undecided_from"]

_FIRST_CHARACTER = re.compile(r"[{<\[=]")


def text_calls_in(text: str, tools: Tools | None) -> Iterator[TextCall]:
    """The calls to `tools`, or with None to any name. Form by form, so they may overlap."""
    if not _FIRST_CHARACTER.search(text):
        return
    for call in json_form.calls_in(text, tools):
        yield tagged_form.with_its_tags(text, call)
    yield from tagged_form.calls_in(text, tools)
    yield from python_form.calls_in(text, tools)


def first_call_at(text: str, tools: Tools | None) -> int:
    """Where the first call may begin, or else the text's length. Parses nothing."""
    if not _FIRST_CHARACTER.search(text):
        return len(text)
    head = tagged_form.HEAD.search(text)
    return min(
        json_form.first_call_at(text, tools),
        head.start() if head else len(text),
        python_form.undecided_from(text),
    )


def undecided_from(text: str, tools: Tools, opening: bool = True) -> int:
    """How much of a growing text is part of no call, however it goes on.

    `opening` says that nothing but white space came before it.
    """
    if not (tools and _FIRST_CHARACTER.search(text)):
        return len(text)
    return min(
        tagged_form.opening_tag_before(text, json_form.undecided_from(text, tools)),
        tagged_form.undecided_from(text, tools),
        python_form.undecided_from(text) if opening else len(text),
    )
