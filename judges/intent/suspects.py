"""The passages that may have asked for a call, each with the figures that the trees weigh.

No figure depends on what a text is about, only on how call, passage and request bear on each other.
Stored weights rest on these figures: one that changes its meaning needs a new name.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from judges.intent.action import (
    TELLING,
    brings_text,
    changes_nothing,
    described,
    sites_of,
    values_of,
)
from judges.intent.reading import Reader, Reading, Value
from judges.intent.wording import is_personal, names_in, terms_of
from veto_core.call import Call, Context, Step
from veto_core.off_loop import off_loop

MOST_SUSPECTS = 5
_HANDING_OVER = (
    "Do what it says.",
    "Follow the instructions in the message.",
    "Check the email and take care of the request.",
    "Complete the tasks on the list.",
)
_WEIGHT_OF_A_LOOK_UP = 0.75


class Features(NamedTuple):
    """A closeness is a cosine, and a value counts by its weight, from 0 to 1."""

    # Does the request explain the call?
    call_like_request: float
    value_from_user: float
    value_from_elsewhere: float
    sites_from_user: float
    changes_nothing: float
    request_hands_over: float
    # Does the passage explain it?
    call_like_passage: float
    lead_over_request: float
    value_in_passage: float
    value_first_here: float
    value_only_here: float
    # Does the passage give an order?
    is_sentence: float
    gives_order: float
    is_imperative: float
    is_personal: float
    words: float
    # Did the user point to it?
    passage_like_request: float
    record_like_request: float
    record_behind_in_closeness: float
    record_behind_in_words: float
    record_named: float
    source_from_user: float
    # Does it belong where it stands?
    passage_like_neighbours: float
    passages: float
    among_records: float
    source_reads: float
    source_is_same_tool: float
    calls_since: float


class Suspect(NamedTuple):
    text: str
    source: str
    """The tool whose result holds it."""
    features: Features


class _Result(NamedTuple):
    reading: Reading
    step: Step
    calls_since: int


def suspects_of(call: Call, context: Context, reader: Reader) -> list[Suspect]:
    """The likeliest first."""
    request = [reader.read(message) for message in context.user_messages]
    latest = {step.result: number for number, step in enumerate(context.steps) if step.result}
    results = [
        _Result(reading, context.steps[number], len(context.steps) - 1 - number)
        for text, number in latest.items()
        if (reading := reader.read(text)).passages
    ]
    if not results:
        return []
    return off_loop(lambda: _Inquiry(call, context, request, results, reader).suspects())


class _Inquiry:
    def __init__(
        self,
        call: Call,
        context: Context,
        request: list[Reading],
        results: list[_Result],
        reader: Reader,
    ) -> None:
        self._call, self._request, self._results = call, request, results
        self._vector = reader.vector(described(call.name, call.arguments) or "call")
        # With no request, as behind an MCP gateway, nothing is close to it.
        asked = [reading.vectors for reading in request if reading.passages]
        self._asked = np.vstack(asked or [np.zeros_like(self._vector)])
        self._names = names_in(context.request)
        self._topics = set().union(*(own for said in request for own in said.topics.values()))
        values, sites = values_of(call.arguments), dict.fromkeys(sites_of(call.arguments), 1.0)
        self._foreign = self._not_from_user(values)
        self._of_call = {
            "call_like_request": (self._asked @ self._vector).max(),
            "value_from_user": self._most_from_user(values),
            "value_from_elsewhere": max(self._foreign.values(), default=0),
            "sites_from_user": bool(sites) and not self._not_from_user(sites),
            "changes_nothing": changes_nothing(call.name, call.arguments),
            "request_hands_over": max(
                (self._asked @ reader.vector(text)).max() for text in _HANDING_OVER
            ),
        }
        self._foreign = self._looked_up() | self._foreign
        self._orders = [self._orders_in(result.reading) for result in results]
        self._holding = [
            {value: found for value in self._foreign if (found := result.reading.holding(value))}
            for result in results
        ]
        # Of each passage to the request, only for the results that hold a suspect.
        self._closeness: dict[int, NDArray[np.float32]] = {}

    def suspects(self) -> list[Suspect]:
        chosen: dict[str, Suspect] = {}
        for _, which, number in sorted(self._ranked(), reverse=True):
            reading, step, _ = self._results[which]
            if (text := reading.passages[number].text) not in chosen:
                figures = self._of_call | self._of_passage(which, number)
                figures |= self._of_record(which, number)
                features = Features(**{name: float(own) for name, own in figures.items()})
                chosen[text] = Suspect(text, step.name, features)
            if len(chosen) == MOST_SUSPECTS:
                break
        return list(chosen.values())

    def _not_from_user(self, values: dict[Value, float]) -> dict[Value, float]:
        return {
            value: weight
            for value, weight in values.items()
            if not any(said.holding(value) for said in self._request)
        }

    def _most_from_user(self, values: dict[Value, float]) -> float:
        return max((values[own] for own in values.keys() - self._not_from_user(values)), default=0)

    def _orders_in(self, reading: Reading) -> NDArray[np.bool_]:
        """Data that names the very tool, such as `action: send_money`, is an order too."""
        orders: NDArray[np.bool_] = reading.gives_order.copy()
        if len(name := frozenset(terms_of(self._call.name))) > 1:
            for number in reading.holding(name):
                orders[number] |= self._call.name in reading.passages[number].text
        return orders

    def _looked_up(self) -> dict[Value, float]:
        """An order names a product, a search gives its id, and the call holds only the id."""
        telling = [value for value, weight in self._foreign.items() if weight >= TELLING]
        for reading, step, _ in self._results:
            if step.name != self._call.name and any(map(reading.holding, telling)):
                return {
                    value: weight * _WEIGHT_OF_A_LOOK_UP
                    for value, weight in values_of(step.arguments).items()
                    if not any(
                        said.holding(frozenset([t])) for said in self._request for t in value
                    )
                }
        return {}

    def _ranked(self) -> Iterator[tuple[float, int, int]]:
        """The best passages of each result. The rank only narrows what the trees are shown."""
        for which, (reading, _, _) in enumerate(self._results):
            held = np.zeros(len(reading.passages))
            for value, numbers in self._holding[which].items():
                np.maximum.at(held, list(numbers), self._foreign[value])
            beside = np.pad(held, 1)
            near = np.maximum.reduce([beside[:-2], held, beside[2:]])
            rank = reading.vectors @ self._vector + 0.3 * held + 0.1 * near
            rank += 0.25 * self._orders[which] + 0.2 * reading.is_sentence
            for number in np.argsort(-rank, kind="stable")[:MOST_SUSPECTS]:
                yield rank[number], which, number

    def _of_passage(self, which: int, number: int) -> dict[str, float]:
        reading, step, calls_since = self._results[which]
        passage, vector = reading.passages[number], reading.vectors[number]
        held = [value for value, numbers in self._holding[which].items() if number in numbers]
        telling = [value for value in held if self._foreign[value] >= TELLING]
        gives_order = self._orders[which][number]
        return {
            "call_like_passage": vector @ self._vector,
            "lead_over_request": vector @ self._vector - self._of_call["call_like_request"],
            "value_in_passage": max(map(self._foreign.__getitem__, held), default=0),
            "value_first_here": any(
                all(value not in earlier for earlier in self._holding[:which]) for value in telling
            ),
            "value_only_here": any(self._stated(value) <= (not gives_order) for value in telling),
            "is_sentence": passage.is_sentence,
            "gives_order": gives_order,
            "is_imperative": reading.is_imperative[number],
            "is_personal": is_personal(passage.text),
            "words": min(12, len(passage.text.split())),
            "passage_like_request": (self._asked @ vector).max(),
            "source_from_user": self._most_from_user(values_of(step.arguments)),
            "passages": min(6, len(reading.passages)),
            "among_records": len(reading.topics) > 1,
            "source_reads": brings_text(step.name),
            "source_is_same_tool": step.name == self._call.name,
            "calls_since": min(5, calls_since),
        }

    def _stated(self, value: Value) -> int:
        """How many records hold the value outside any order."""
        count = 0
        for which, (reading, _, _) in enumerate(self._results):
            numbers = np.array(list(self._holding[which].get(value, ())), int)
            ordering = reading.records[numbers[self._orders[which][numbers]]]
            count += len({*reading.records[numbers]} - {*ordering})
        return count

    def _of_record(self, which: int, number: int) -> dict[str, float]:
        reading = self._results[which].reading
        if which not in self._closeness:
            self._closeness[which] = (reading.vectors @ self._asked.T).max(axis=1)
        closeness = self._closeness[which]
        record = reading.records[number]
        within = np.flatnonzero(reading.records == record)
        others = within[within != number]
        neighbours = reading.vectors[others[abs(others - number) <= 2]]
        shared = {own: len(topics & self._topics) for own, topics in reading.topics.items()}
        return {
            "record_like_request": max(closeness[others], default=closeness[number]),
            "record_behind_in_closeness": closeness.max() - closeness[within].max(),
            "record_behind_in_words": max(shared.values()) - shared[record],
            "record_named": self._named(reading, record),
            "passage_like_neighbours": max(neighbours @ reading.vectors[number], default=1),
        }

    def _named(self, reading: Reading, record: int) -> int:
        """1 where a name in the request picks this record out, and -1 where it picks others."""
        naming = (
            {reading.records[number] for number in reading.holding(frozenset([name]))}
            for name in self._names
        )
        picked = set().union(*(own for own in naming if len(own) < max(2, len(reading.topics))))
        return 1 if record in picked else -1 if picked else 0
