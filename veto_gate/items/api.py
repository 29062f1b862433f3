"""What an API has to tell of its requests and items, for the gate to stand in front of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar

from veto_core.formats.jsonio import Json
from veto_gate.api_error import ApiError
from veto_gate.chat.fields import GATEWAY_FIELD, SIGNATURE_FIELDS, FieldFilter

known_fields = FieldFilter().only
SEND_HISTORY = (
    "The server would keep a denied call, and judges would not see the earlier turns. "
    "Send the whole conversation with each request instead."
)


class Kind(Enum):
    TEXT = auto()
    THINKING = auto()
    STATE = auto()
    """Something else that the server needs back."""
    SERVER_TOOL = auto()
    """A call that the server has run itself, or its result."""
    CALL = auto()
    UNKNOWN = auto()
    """Some client may run it, so it is denied as a call."""


class ItemApi(ABC):
    path: ClassVar[str]
    items_key: ClassVar[str]
    history_key: ClassVar[str]
    id_keys: ClassVar[Mapping[str, str]]
    """A call's ids, each with the prefix for one that we make up. A result names the first."""
    stored_history_fields: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def refuse_fields(self, request: Json, enforcing: bool) -> None:
        """Raise `not_gateable` for a field that would take calls or history past the gate."""

    @abstractmethod
    def messages(self, request: Json) -> Any:
        """The conversation, which ought to be a list of objects."""

    @abstractmethod
    def tools(self, request: Json) -> Iterator[Any]:
        """Every tool that the request declares, wherever it does."""

    @abstractmethod
    def offers(self, tool: Json) -> dict[str, Json] | None:
        """The `description` and `parameters` by name. None unless the client runs this tool."""

    @abstractmethod
    def kind(self, item: Json) -> Kind: ...

    @abstractmethod
    def passable(self, item: Json) -> Json:
        """An item that is no call, with its known fields only."""

    @abstractmethod
    def released(self, item: Json, arguments: Json, text: str) -> Json:
        """A call with just the arguments that were judged, which `text` spells."""

    @abstractmethod
    def text_of(self, item: Json) -> str:
        """Of a text, or of thinking."""

    @abstractmethod
    def with_text(self, item: Json, text: str) -> Json: ...

    @abstractmethod
    def refusal_item(self, text: str, as_refusal: bool) -> Json: ...

    @abstractmethod
    def stopped_short(self, answer: Json) -> bool:
        """Whether its last item may have been cut off."""

    @abstractmethod
    def envelope(self, answer: Json, request: Json) -> Json:
        """The answer's known fields, without its items."""

    def without_calls(self, envelope: Json, as_refusal: bool) -> Json:
        """The envelope of an answer that has lost all its calls."""
        return envelope

    @abstractmethod
    def history(self, texts: Sequence[str], denied: Sequence[tuple[str, Json, str]]) -> list[Json]:
        """A try as messages for the next. Each denied call has a name, arguments and a result."""

    @abstractmethod
    def error_body(self, status: int, error: Json) -> Json:
        """From an error in the form of chat completions."""


def not_gateable(field: str, why: str) -> ApiError:
    return ApiError(400, f"{field}: {why}", "not_gateable", field)


def signatures_of(call: Json) -> Json:
    """Those that a gateway puts on a call, and needs back."""
    own = {key: call[key] for key in (*SIGNATURE_FIELDS, GATEWAY_FIELD) if key in call}
    return known_fields(own, SIGNATURE_FIELDS)


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""
