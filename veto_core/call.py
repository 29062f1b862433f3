"""One proposed tool call, as a judge sees it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from veto_core.conversation import Conversation
from veto_core.formats.jsonio import Json, dumps, dumps_as_written, loads_strict

MALFORMED_ARGUMENTS = "malformed-arguments"
EMPTY_SCHEMA: Json = {"type": "object", "properties": {}}
"""The parameters of a tool that is offered without any."""


@dataclass(frozen=True)
class Identity:
    agent: str | None = None
    principal: str | None = None
    session: str | None = None


@dataclass(frozen=True)
class Step:
    """An earlier call. `result` is None while it has none, as for a call of the same turn."""

    name: str
    arguments: Json
    result: str | None = None


@dataclass(frozen=True)
class Context:
    """What a judge with `sees: context` gets beside the call."""

    user_messages: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def request(self) -> str:
        return "\n\n".join(self.user_messages)

    def after(self, calls: Iterable["Call"]) -> "Context":
        """With the turn's earlier calls added, so that parallel calls cannot dodge a count."""
        return replace(self, steps=(*self.steps, *(Step(c.name, c.arguments) for c in calls)))

    @classmethod
    def of(cls, messages: Iterable[Any]) -> "Context":
        """What can be read of a conversation. `Conversation.trouble` says whether that is all."""
        return cls.of_conversation(Conversation(messages))

    @classmethod
    def of_conversation(cls, conversation: Conversation) -> "Context":
        steps = (
            Step(call.name, call.arguments, None if call.shared else call.result)
            for call in conversation.calls
        )
        return cls(tuple(conversation.user_messages), tuple(steps))

    def to_json(self) -> Json:
        return {"user_messages": self.user_messages, "steps": [vars(step) for step in self.steps]}

    @classmethod
    def from_json(cls, data: Json) -> "Context":
        return cls(tuple(data["user_messages"]), tuple(Step(**step) for step in data["steps"]))


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json
    description: str | None = None
    parameters: Json | None = None
    context: Context | None = None
    call_id: str = ""
    identity: Identity = Identity()
    fault: str | None = None
    """Why no judge can be asked, as a rule name such as `malformed-arguments`. Always a deny."""
    arguments_text: str | None = field(default=None, compare=False)
    """The arguments as the model spelled them, `12.30` for 12.3, where that is known.

    It is no part of `substance`, so a judge that reads it must not be `cacheable`.
    """

    @property
    def substance(self) -> list[Any]:
        """All that a verdict may depend on: the call without its id and its sender."""
        context = self.context and self.context.to_json()
        return [self.name, self.arguments, self.description, self.parameters, context]

    def to_json(self) -> Json:
        context = self.context and self.context.to_json()
        data = vars(self) | {"context": context, "identity": vars(self.identity)}
        if self.arguments_text is None:
            del data["arguments_text"]
        return data

    @classmethod
    def from_json(cls, data: Json) -> "Call":
        context = data["context"] and Context.from_json(data["context"])
        return cls(**{**data, "context": context, "identity": Identity(**data["identity"])})


@dataclass(frozen=True)
class ProposedCall:
    """A call as a protocol has read it, before it has an id and a context."""

    name: str
    arguments: Json
    tool: Json | None = None
    """The definition that the agent was offered, with any `description` and `parameters`."""
    tool_call_id: str | None = None
    arguments_text: str | None = None
    fault: str | None = None
    fault_reason: str | None = None
    raw: str | None = None
    """What the model wrote, where that could not be read."""
    in_text: bool = False
    """It stands in the answer's text, and nowhere else."""
    choice: int = 0
    """Of an answer's alternatives. A call follows the earlier ones of its own choice only."""

    @classmethod
    def of_text(cls, name: str, text: str, max_depth: int = 100, **facts: Any) -> Self:
        """From the arguments as they were written."""
        try:
            arguments, text = read_arguments(text, max_depth)
        except ValueError:
            return cls(name, {}, fault=MALFORMED_ARGUMENTS, raw=text, **facts)
        return cls(name, arguments, arguments_text=text, **facts)

    @property
    def offered(self) -> bool:
        return self.tool is not None


def calls_of(
    proposed: Iterable[ProposedCall],
    context: Context | None,
    identity: Identity = Identity(),
    new_id: Callable[[], str] = str,
) -> list[Call]:
    """The calls of one answer as judges see them, whether live, imported or replayed."""
    calls, latest = [], dict[int, Call]()
    for each in proposed:
        tool, last = each.tool or {}, latest.get(each.choice)
        before = last.context.after([last]) if last and last.context else context
        description, parameters = tool.get("description"), tool.get("parameters")
        call = Call(
            each.name,
            each.arguments,
            description if isinstance(description, str) else None,
            parameters if isinstance(parameters, dict) else None,
            before,
            new_id(),
            identity,
            each.fault,
            each.arguments_text,
        )
        calls.append(call)
        latest[each.choice] = call
    return calls


def as_text(arguments: Any) -> str:
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    try:
        return dumps_as_written(arguments)
    except RecursionError:
        return "(nested too deeply)"


def read_arguments(text: str, max_depth: int = 100) -> tuple[Json, str]:
    """The arguments, and a text that every parser reads as them. Raises ValueError."""
    value = loads_strict(text, max_depth) if text.strip() else None
    if isinstance(value, str):
        value = loads_strict(text, max_depth) if (text := value).strip() else None
    if value is None:
        return {}, "{}"
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value, text


def text_of(content: Any) -> str:
    """A message's text, whether its content is a string or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return dumps(content).decode()
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))
