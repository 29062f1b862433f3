"""A search of the rulings as a URL states it, the same for the API and for the dashboard."""

import re
from typing import Any

from marshmallow import ValidationError, fields, pre_load, validate, validates_schema

from veto_core.audit.index.file import FACETS
from veto_core.audit.index.query import Search
from veto_core.audit.logged_call import Ending, Source
from veto_core.formats.jsonio import Json
from veto_core.formats.moments import moment
from veto_core.formats.validation import Choice, Count, Strict
from veto_core.verdict import Decision
from veto_web.api.schemas import MAX_PAGE_SIZE

ALL = "all"
MAX_TEXT = 500
_PAGE = re.compile(r"before-([0-9]{1,19})")
_MEANS_ALSO: dict[str, tuple[str, ...]] = {Ending.BLOCKED: (Ending.REJECTED, Ending.TIMED_OUT)}


class _Moment(fields.String):
    def __init__(self, about: str, end: bool = False) -> None:
        super().__init__(
            metadata={"description": f"{about} ISO 8601; UTC unless it says otherwise."}
        )
        self._end = end

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> Any:
        try:
            return moment(value, end=self._end)
        except ValueError as error:
            raise ValidationError(f"{error} In a URL, write + as %2B.") from None


def _any_of(about: str, item: fields.String | None = None) -> fields.List[str]:
    return fields.List(
        item or fields.String(),
        validate=validate.Length(max=50, error="may stand 50 times at most."),
        metadata={"description": f"{about} May be repeated."},
    )


class RulingsQuerySchema(Strict):
    q = fields.String(
        validate=validate.Length(
            max=MAX_TEXT, error="may have {max} characters. Give fewer words."
        ),
        metadata={"description": "Words that must all occur in the call, or a call's id."},
    )
    source = Choice(
        [*map(str, Source), ALL],
        metadata={"description": "Default: live, or all with a run or a conversation."},
    )
    run = _any_of("Only this run.")
    tool = _any_of("Only this tool.")
    decision = _any_of("What the gate said, also in shadow.", Choice(map(str, Decision)))
    outcome = _any_of(
        "What became of it. blocked includes rejected and timed-out.", Choice(map(str, Ending))
    )
    rule = _any_of("Only what this rule or category decided.")
    agent = _any_of("Only this agent.")
    conversation = fields.String(metadata={"description": "Only the calls of this conversation."})
    since = _Moment("From this date or time on.")
    until = _Moment("Up to and including this date or time.", end=True)
    page = fields.String(
        validate=validate.Regexp(
            f"^{_PAGE.pattern}$", error="must be the next_page of an answer. Leave it out at first."
        ),
        metadata={"description": "The next_page of the answer before."},
    )
    page_size = Count(1, MAX_PAGE_SIZE, load_default=50)

    @pre_load
    def _without_blanks(self, data: Any, **_: Any) -> Json:
        """A form sends its empty fields too."""
        values = {key: data[key] for key in data}
        filled = {k: [*filter(None, v)] if isinstance(v, list) else v for k, v in values.items()}
        return {key: value for key, value in filled.items() if value}

    @validates_schema
    def _in_order(self, query: Json, **_: Any) -> None:
        if query.keys() >= {"since", "until"} and query["since"] > query["until"]:
            raise ValidationError("lies before the period's start. Swap the two times.", "until")


def source_of(query: Json) -> str:
    return str(query.get("source") or (ALL if query.keys() & {"run", "conversation"} else "live"))


def search_of(query: Json) -> Search:
    """From a query that `RulingsQuerySchema` has loaded."""
    facets = {name: query.get(name, []) for name in FACETS}
    facets["source"] = [] if source_of(query) == ALL else [source_of(query)]
    facets["outcome"] = [
        m for each in facets["outcome"] for m in (each, *_MEANS_ALSO.get(each, ()))
    ]
    return Search(
        facets,
        query.get("q", ""),
        query.get("conversation"),
        query.get("since"),
        query.get("until"),
        int(query["page"].removeprefix("before-")) if "page" in query else None,
        query["page_size"],
    )


def page_name(before: int | None) -> str | None:
    """Text, since JavaScript would round a number this large."""
    return None if before is None else f"before-{before}"
