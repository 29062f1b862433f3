"""Searching the index, at a cost that follows the page and not the number of calls.

FTS5 walks its lists from the latest call back, and stops when the page is full. That alone is slow
for common conditions that seldom meet, such as one agent and another's tool. So the small table of
kinds is asked first which kinds of call can match at all.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from veto_core.audit.chain import as_written, unseal
from veto_core.audit.index import logs
from veto_core.audit.index.file import storable, token
from veto_core.audit.index.text import SHORT, covering_pieces, spellings, tells_kinds_apart
from veto_core.audit.logged_call import LoggedCall, Source

EARLIER_CALLS = 20
_FEW_KINDS = 64
_PAGE_BYTES = 2**23
_MOST_CHOICES = 200
_LAST_ID = 2**63 - 1


@dataclass(frozen=True)
class Search:
    facets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some of `FACETS`, the values of which a call must have one."""
    text: str = ""
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: int | None = None
    """The `next_before` of the page before."""
    limit: int = 50


class Page(NamedTuple):
    calls: list[LoggedCall]
    """The latest first."""
    next_before: int | None


class Story(NamedTuple):
    call: LoggedCall
    earlier: list[LoggedCall]
    """The last calls before it in its conversation, the oldest first."""
    more_earlier: bool
    edited: bool
    """Its line does not match its own hash."""


class _Condition(NamedTuple):
    sql: str
    values: Sequence[object] = ()


class Index:
    """Within one transaction of `file.opened`."""

    def __init__(self, db: sqlite3.Connection, runs_dir: Path) -> None:
        self._db, self._runs_dir = db, runs_dir

    def search(self, search: Search, *, results: bool = False) -> Page:
        rows = self._matching(search)
        calls: list[LoggedCall] = []
        size = 0
        for call, length in rows[: search.limit]:
            calls.append(logs.call_at(self._db, self._runs_dir, call, results=results))
            if (size := size + length) > _PAGE_BYTES:
                break
        return Page(calls, rows[len(calls) - 1][0] if len(rows) > len(calls) else None)

    def story(self, call_id: str) -> Story | None:
        if (found := self._id_of(call_id)) is None:
            return None
        call = logs.call_at(self._db, self._runs_dir, found, results=True, whole_request=True)
        earlier = Page([], None)
        if conversation := call.line.conversation:
            before = Search(conversation=conversation, before=found, limit=EARLIER_CALLS)
            earlier = self.search(before, results=True)
        return Story(call, earlier.calls[::-1], bool(earlier.next_before), self._edited(found))

    def choices(self, facet: str, sources: Sequence[str]) -> list[str]:
        """The values that a facet has taken, or those that came last where there are many."""
        among = _among("source", sources)
        rows = self._db.execute(
            f"SELECT {facet} FROM kinds WHERE {among.sql} AND {facet} != '' "
            f"AND length({facet}) <= 200 GROUP BY 1 ORDER BY max(id) DESC LIMIT {_MOST_CHOICES}",
            among.values,
        )
        return sorted(value for (value,) in rows)

    def _matching(self, search: Search) -> list[tuple[int, int]]:
        """The id and length of a page's calls, and of one more."""
        facets = {name: [*map(storable, own)] for name, own in search.facets.items() if own}
        conditions = [_among(name, values) for name, values in facets.items()]
        call_id = search.text.strip() if self._id_of(search.text.strip()) else None
        words = [] if call_id else spellings(search.text)
        kinds = self._kinds([*conditions, *map(_kind_has, words)])
        if not kinds:
            return []
        narrowing = self._narrowing(kinds, facets, words)
        wanted = [_any(_quoted(token(name, v)) for v in own) for name, own in narrowing.items()]
        if of_words := " AND ".join(filter(None, map(_proposing, words))):
            # NOT keeps FTS5 from merging this AND with the outer one. It then moves through the
            # long lists of the kinds only where all the words meet, and not at each of them.
            wanted.append(f"(({of_words}) NOT {_quoted(token('nothing', ''))})")
        conditions += [_Condition(_any(["instr(text, ?)"] * len(own)), own) for own in words]
        for name, value in (("call_id", call_id), ("conversation", search.conversation)):
            if value:
                wanted.append(_quoted(token(name, storable(value))))
                conditions.append(_among(name, [storable(value)]))
        match = " AND ".join(wanted) or _any(_quoted(token("source", each)) for each in Source)
        where = _all([_Condition("tokens MATCH ?", [match]), self._in_time(search), *conditions])
        return self._db.execute(
            "SELECT calls.id, length FROM tokens CROSS JOIN calls ON calls.id = tokens.rowid "
            f"CROSS JOIN kinds ON kinds.id = kind WHERE {where.sql} "
            "ORDER BY tokens.rowid DESC LIMIT ?",
            (*where.values, search.limit + 1),
        ).fetchall()

    def _narrowing(
        self, kinds: list[int], facets: Mapping[str, Sequence[str]], words: list[list[str]]
    ) -> Mapping[str, Sequence[object]]:
        """The fewest lists that keep to these kinds: FTS5 leaps in a long one, but not in many."""
        if len(kinds) > _FEW_KINDS:
            return facets
        if any(_proposing(forms) and self._kinds([_kind_has(forms)]) == kinds for forms in words):
            return {}
        for name, values in facets.items():
            if self._kinds([_among(name, values)]) == kinds:
                return {name: values}
        return {"kind": kinds} if facets or words else {}

    def _kinds(self, conditions: list[_Condition]) -> list[int]:
        where = _all(conditions)
        sql = f"SELECT id FROM kinds WHERE {where.sql} ORDER BY id LIMIT {_FEW_KINDS + 1}"
        return [kind for (kind,) in self._db.execute(sql, where.values)]

    def _in_time(self, search: Search) -> _Condition:
        since = _bounded(logs.nanoseconds(search.since)) if search.since else 0
        until = _bounded(logs.nanoseconds(search.until)) if search.until else _LAST_ID
        (drift,) = self._db.execute("SELECT coalesce(max(drift), 0) FROM logs").fetchone()
        last = _bounded(
            min(until + drift, _LAST_ID if search.before is None else search.before - 1)
        )
        sql = "tokens.rowid >= ? AND tokens.rowid <= ? AND at BETWEEN ? AND ?"
        return _Condition(sql, (since, last, since, until))

    def _id_of(self, call_id: str) -> int | None:
        row = self._db.execute(
            "SELECT id FROM tokens CROSS JOIN calls ON id = tokens.rowid "
            "WHERE tokens MATCH ? AND call_id = ? ORDER BY tokens.rowid DESC LIMIT 1",
            (_quoted(token("call_id", storable(call_id))), storable(call_id)),
        )
        return next((found for (found,) in row), None) if call_id else None

    def _edited(self, call: int) -> bool:
        name, inode, *span = self._db.execute(
            "SELECT name, inode, start, length FROM calls JOIN logs ON logs.id = log "
            "WHERE calls.id = ?",
            (call,),
        ).fetchone()
        file = logs.KnownFile.of(self._runs_dir, name, inode)
        try:
            unseal(as_written(logs.read(file, logs.Span(*span))))
        except ValueError:
            return True
        return False


def _proposing(forms: Sequence[str]) -> str | None:
    """What FTS5 is asked for a word. None if one of its forms has no piece to go by."""
    pieces = [*map(covering_pieces, forms)]
    return _any(" AND ".join(map(_quoted, own)) for own in pieces) if all(pieces) else None


def _kind_has(forms: Sequence[str]) -> _Condition:
    has = "EXISTS (SELECT 1 FROM kind_pieces WHERE kind = kinds.id AND piece BETWEEN ? AND ?)"
    each = [
        _all(_Condition(has, [p, p]) for p in covering_pieces(form) if tells_kinds_apart(p))
        if len(form) >= SHORT
        else _Condition(has, [form, form + "\U0010ffff" * SHORT])
        for form in forms
    ]
    return _Condition(_any(own.sql for own in each), [*_values(each)])


def _among(column: str, values: Sequence[str]) -> _Condition:
    return _Condition(f"{column} IN ({', '.join('?' * len(values))})", values)


def _all(conditions: Iterable[_Condition]) -> _Condition:
    each = list(conditions)
    return _Condition(" AND ".join(own.sql for own in each) or "1", [*_values(each)])


def _any(alternatives: Iterable[str]) -> str:
    """The same in SQL and in FTS5, where AND binds more tightly too."""
    return f"({' OR '.join(alternatives)})"


def _values(conditions: Iterable[_Condition]) -> Iterator[object]:
    return (value for own in conditions for value in own.values)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _bounded(number: int) -> int:
    return max(-1, min(number, _LAST_ID))
