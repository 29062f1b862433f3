"""marshmallow, with messages that give the file, the key and the nearest right name."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from marshmallow import (
    EXCLUDE,
    Schema,
    ValidationError,
    fields,
    post_dump,
    validate,
    validates_schema,
)

from veto_core.errors import BadInput, suggest

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
NAME_RULE = "Use up to 100 letters, digits, '.', '_' and '-', starting with a letter or digit."


class Strict(Schema):
    """A schema that refuses unknown keys and suggests the key that was meant."""

    class Meta:
        unknown = EXCLUDE

    error_messages = {"type": "must be a mapping of keys to values."}  # noqa: RUF012

    @validates_schema(pass_original=True, skip_on_field_errors=False)
    def _refuse_unknown_keys(self, _data: Any, original: Any, **_: Any) -> None:
        if not isinstance(original, Mapping):
            return
        known = {field.data_key or name for name, field in self.load_fields.items()}
        if unknown := [key for key in original if key not in known]:
            raise ValidationError({k: [f"unknown key. {suggest(k, known)}"] for k in unknown})


class Sparse(Strict):
    """Dumps no key whose value is None, since it would refuse to load that again."""

    @post_dump
    def _leave_out_unset(self, values: Mapping[str, Any], **_: Any) -> dict[str, Any]:
        return {key: value for key, value in values.items() if value is not None}


class Count(fields.Integer):
    """A whole number. Text is fine, since `${VAR}` gives text; 2.5 is not cut to 2."""

    def __init__(self, least: int = 1, most: int = 10**9, **options: Any) -> None:
        super().__init__(validate=validate.Range(least, most), **options)

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> int:
        if isinstance(value, float) and not value.is_integer():
            raise ValidationError("must be a whole number.")
        return super()._deserialize(value, *args, **options)


class Seconds(fields.Float):
    def __init__(self, **options: Any) -> None:
        super().__init__(validate=validate.Range(0, 10**8, min_inclusive=False), **options)


class Share(fields.Float):
    _RULE = "must be a share from 0 to 1. Write 80% as 0.8."

    def __init__(self, **options: Any) -> None:
        rule = validate.Range(0, 1, error=self._RULE)
        super().__init__(validate=rule, error_messages={"invalid": self._RULE}, **options)


class Choice(fields.String):
    def __init__(self, choices: Iterable[str], **options: Any) -> None:
        super().__init__(validate=_OneOf(list(choices)), **options)


class Name(fields.String):
    """A name that is safe in a path, a header, a queue and an arm."""

    def __init__(self, **options: Any) -> None:
        rule = validate.Regexp(f"^{NAME.pattern}$", error=f"is not a usable name. {NAME_RULE}")
        super().__init__(validate=[rule, validate.ContainsNoneOf("\n", error=NAME_RULE)], **options)


class HttpUrl(fields.String):
    """An http(s) address, returned without its closing slash."""

    def _deserialize(self, value: Any, *args: Any, **options: Any) -> str:
        text = super()._deserialize(value, *args, **options).strip()
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ValidationError("must be an address such as https://host:8000/v1.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValidationError(
                "must hold no password or query, since addresses are recorded. "
                "Give the key in an environment variable."
            )
        return text.rstrip("/")


class _OneOf(validate.OneOf):
    def __call__(self, value: Any) -> Any:
        if value not in self.choices:
            raise ValidationError(f'"{value}" is not known. {suggest(value, self.choices)}')
        return value


def load(schema: Schema, data: Any, source: str, at: str = "") -> Any:
    """Validate `data`, which stands at the key `at` of the file `source`, or raise BadInput."""
    try:
        return schema.load(data)
    except ValidationError as error:
        raise bad_input(error.messages, source, at) from None


def bad_input(messages: Any, source: str, at: str = "") -> BadInput:
    """marshmallow's messages as one error, a line for each. Its field is the first line's."""
    # A misspelt key also shows as a missing one; the spelling is the news.
    faults = sorted(_flatten(messages, at), key=lambda fault: "unknown key" not in fault[1])
    lines = [f"{_place(source, key)}: {text}" for key, text in faults[:20]]
    lines += [f"... and {len(faults) - 20} more."] if len(faults) > 20 else []
    return BadInput("\n".join(lines), field=faults[0][0] or None, source=source)


def no_repeats(noun: str) -> Callable[[list[str]], None]:
    def check(items: list[str]) -> None:
        if twice := [item for index, item in enumerate(items) if item in items[:index]]:
            raise ValidationError(f'the {noun} "{twice[0]}" stands twice. Keep one.')

    return check


def _place(source: str, key: str) -> str:
    return f"{source}: {key}" if key else source


def _flatten(messages: Any, at: str) -> Iterator[tuple[str, str]]:
    if isinstance(messages, Mapping):
        for key, inner in messages.items():
            step = "" if key == "_schema" else f"[{key}]" if isinstance(key, int) else f".{key}"
            yield from _flatten(inner, (at + step).lstrip("."))
    elif isinstance(messages, list):
        for message in messages:
            yield from _flatten(message, at)
    else:
        yield at, _PLAINER.get(messages, messages)


_PLAINER = {
    "Missing data for required field.": "is missing. Add it.",
    "Field may not be null.": "has no value. Give it one, or remove the key.",
    "Not a valid list.": "must be a list, such as [a, b].",
    "Not a valid string.": "must be text. Put it in quotes.",
    "Not a valid mapping type.": "must be a mapping of keys to values.",
}
