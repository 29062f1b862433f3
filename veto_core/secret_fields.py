"""The values of fields that a user has named, in JSON values and in text."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from veto_core.formats.jsonio import dumps
from veto_core.placeholders import KEYED
from veto_core.redaction import cached_by_text, json_in
from veto_core.secret_patterns import ASSIGNED

_SEPARATORS = re.compile(r"[-_ ]")
_NO_VALUE = re.compile(rf"null|None|true|false|{KEYED.pattern}")


class NamedFields:
    """`card_number` also names `cardNumber`, at any depth. `payee.iban` names it under `payee`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._paths = {tuple(map(_spelling, name.replace("[*]", "").split("."))) for name in names}
        self._paths |= {(_spelling(name),) for name in names}
        self._lengths = {*map(len, self._paths)}
        loose = ("[-_ ]?".join(map(re.escape, _spelling(name))) for name in names)
        self._assigned = re.compile(rf"(?i)(?:(?<!\w)|(?<=\\[nrt]))(?:{'|'.join(loose)}){ASSIGNED}")
        self._in_text = cached_by_text(self._search)

    def values_in(self, value: Any) -> Iterator[str]:
        return self._values(value, (), self._in_text) if self._paths else iter(())

    def replaced(self, value: Any, placeholder: Callable[[str], str]) -> Any:
        def in_place(match: re.Match[str]) -> str:
            found = match[match.lastindex or 0]
            if _NO_VALUE.fullmatch(found):
                return match[0]
            return match[0].removesuffix(found) + placeholder(found)

        def cleaned(inner: Any, path: tuple[str, ...]) -> Any:
            if inner is not None and self._is_named(path):
                return placeholder(inner if isinstance(inner, str) else dumps(inner).decode())
            if isinstance(inner, dict):
                return {key: cleaned(own, (*path, _spelling(key))) for key, own in inner.items()}
            if isinstance(inner, list | tuple):
                return [cleaned(own, path) for own in inner]
            return self._assigned.sub(in_place, inner) if isinstance(inner, str) else inner

        return cleaned(value, ()) if self._paths else value

    def _is_named(self, path: tuple[str, ...]) -> bool:
        return any(path[-length:] in self._paths for length in self._lengths)

    def _values(
        self,
        value: Any,
        path: tuple[str, ...],
        in_text: Callable[[str], Sequence[str]],
        named: bool = False,
    ) -> Iterator[str]:
        named = named or self._is_named(path)
        if isinstance(value, dict):
            for key, own in value.items():
                yield from self._values(own, (*path, _spelling(key)), in_text, named)
        elif isinstance(value, list | tuple):
            for own in value:
                yield from self._values(own, path, in_text, named)
        elif named and value is not None and not isinstance(value, bool):
            yield str(value)
        elif isinstance(value, str):
            yield from in_text(value)

    def _search(self, text: str) -> tuple[str, ...]:
        return (*self._assigned_in(text), *self._values(json_in(text), (), self._assigned_in))

    def _assigned_in(self, text: str) -> list[str]:
        found = (match[match.lastindex or 0] for match in self._assigned.finditer(text))
        return [own for own in found if not _NO_VALUE.fullmatch(own)]


def _spelling(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()
