"""A log's calls as the gate saw them, each with its conversation rebuilt."""

from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

from veto_core.audit.calls import CallLine, FollowUp, join_calls
from veto_core.audit.reader import read_chain
from veto_core.audit.rounds import Doubt, Rounds, starts_anew
from veto_core.call import Call, Context, Identity, ProposedCall, Step, calls_of
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json, dumps
from veto_core.verdict import Action, Decision, Ruling, Verdict

_MOST_THREADS = 100
"""Of conversations that share an id, so many may be under way at once."""


@dataclass
class ObservedCall:
    call: Call
    case: str | None = None
    benchmark: str | None = None
    accepted: bool = True
    """It was released, and no judge objected unless a person overruled it."""
    seq: int = 0
    decision: str | None = None
    by_policy: dict[str, str] = field(default_factory=dict)
    """The decision of each policy that the gate asked, by its version."""
    arm: str | None = None
    doubt: Doubt | None = None

    @property
    def origin(self) -> str | None:
        return f"{self.benchmark}/{self.case}" if self.benchmark and self.case else None


@dataclass
class LoggedCall:
    line: CallLine
    call: Call
    whole_history: bool
    """False where the log lacks an earlier call of the conversation, or the result of one."""
    follow_ups: dict[str | None, FollowUp] = field(default_factory=dict)
    """By event."""
    doubt: Doubt | None = None

    @property
    def readable(self) -> bool:
        return self.line.readable

    @property
    def released(self) -> bool:
        lines = (self.line, *self.follow_ups.values())
        return next((own.released for own in reversed(lines) if own.released is not None), True)

    @property
    def ruling(self) -> Ruling | None:
        """None in an arm without a gate."""
        line = self.line
        if line.decision is None:
            return None
        decision, verdicts = Decision(line.decision), [*map(Verdict.from_json, line.verdicts or ())]
        usual = Action.RELEASE if decision is Decision.ALLOW else Action.BLOCK
        # A layer that blocks is the last one asked. Any other doubt is known by its rule.
        named = [
            v for v in verdicts if v.decision is decision and line.rule in (v.category, v.judge)
        ]
        action = Action(line.action or usual)
        judge = named[-(action is Action.BLOCK)].judge if named and line.rule else None
        return Ruling(decision, action, line.rule, judge, tuple(verdicts))


@dataclass(eq=False)
class _Thread:
    """One conversation. Those of one sender that open alike have the same id in a log."""

    user_messages: tuple[str, ...] = ()
    steps: dict[str, Step] = field(default_factory=dict)
    """By their calls' ids."""
    refused: set[str] = field(default_factory=set)
    """Calls that never reached the client. One that asks the gate itself may still list them."""
    unlogged: int = 0
    """How many of its earlier calls the log does not hold."""
    whole: bool = True
    spoke_at: int = 0
    """The number of steps when the user last spoke."""

    @property
    def calls_since_user(self) -> int:
        return len(self.steps) - self.spoke_at

    def history(self, length: int | None) -> tuple[Step, ...] | None:
        """The earlier calls, if they can be `length` in number."""
        if length in (None, len(self.steps) - len(self.refused) + self.unlogged):
            return self.delivered()
        return tuple(self.steps.values()) if length == len(self.steps) + self.unlogged else None

    def delivered(self) -> tuple[Step, ...]:
        if not self.refused:
            return tuple(self.steps.values())
        return tuple(step for key, step in self.steps.items() if key not in self.refused)

    def branch(self, length: int) -> "_Thread":
        """The best guess where the client went back, cut its history, or called around the gate."""
        kept = [pair for pair in self.steps.items() if pair[0] not in self.refused][:length]
        return _Thread(steps=dict(kept), unlogged=length - len(kept), whole=not length)


class _Rebuilder:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self._first_lines: dict[str, CallLine] = {}
        self._threads: dict[str, deque[_Thread]] = defaultdict(lambda: deque(maxlen=_MOST_THREADS))
        """By conversation id, the one that was last heard of first."""
        self._answer: tuple[LoggedCall, _Thread] | None = None

    def begin(self, line: CallLine) -> tuple[LoggedCall, _Thread]:
        before = self._answer
        if before and _in_one_answer(before[0].line, line):
            thread, earlier = before[1], before[0].call
            context = earlier.context and earlier.context.after([earlier])
            whole, doubt = before[0].whole_history, before[0].doubt
        elif line.without_conversation:
            thread, context, whole, doubt = _Thread(), None, True, None
        else:
            first = self._first_lines.setdefault(_conversation_of(line), line)
            doubt = None if line is first else self._rounds.doubt(line)
            thread, steps = self._thread_of(line, first if doubt is Doubt.SPLIT else None)
            if line.user_messages is not None:
                if len(line.user_messages) != len(thread.user_messages):
                    thread.spoke_at = len(thread.steps)
                thread.user_messages = tuple(line.user_messages)
            context = Context(thread.user_messages, steps)
            whole = thread.whole and all(step.result is not None for step in steps)
        call = _call_of(line, context)
        thread.steps[line.call_id] = Step(call.name, call.arguments)
        self._answer = LoggedCall(line, call, whole, doubt=doubt), thread
        return self._answer

    def follow(self, line: CallLine | FollowUp, logged: LoggedCall, thread: _Thread) -> None:
        if isinstance(line, FollowUp):
            logged.follow_ups[line.event] = line
            if line.event == "result":
                thread.steps[line.call_id] = replace(thread.steps[line.call_id], result=line.result)
                if _conversation_of(logged.line) in self._threads:
                    self._heard_of(logged.line, thread)
        if line.never_reached_client:
            thread.refused.add(line.call_id)

    def forget(self, line: CallLine) -> None:
        """No later call has this one's conversation id."""
        self._threads.pop(_conversation_of(line), None)
        self._first_lines.pop(_conversation_of(line), None)

    def _thread_of(
        self, line: CallLine, first: CallLine | None
    ) -> tuple[_Thread, tuple[Step, ...]]:
        """With the `first` line of its id, it guesses whether a new conversation starts."""
        threads, length = self._threads[_conversation_of(line)], line.earlier_calls
        if first and starts_anew(
            line, first, len(threads[0].user_messages), threads[0].calls_since_user
        ):
            length = 0
        for thread in threads if length != 0 else ():
            if (steps := thread.history(length)) is not None:
                break
        else:
            thread = (threads[0] if threads else _Thread()).branch(length or 0)
            steps = thread.delivered()
        self._heard_of(line, thread)
        return thread, steps

    def _heard_of(self, line: CallLine, thread: _Thread) -> None:
        threads = self._threads[_conversation_of(line)]
        if thread in threads:
            threads.remove(thread)
        threads.appendleft(thread)


class PastCalls:
    """A log's calls, read anew for each use, since a long log does not fit in memory.

    A first reading checks the chain, and finds out how long each call and conversation has to be
    remembered. What is appended after that is left out.
    """

    def __init__(
        self,
        path: Path,
        notice: Callable[[CallLine], None] = lambda line: None,
        *,
        splitting: bool = True,
    ) -> None:
        """`notice` is shown each call's line in that first reading. Raises BrokenChain."""
        self.path = path
        self.doubts = Counter[Doubt]()
        """Of the last whole reading with conversations. Whoever uses those has to say so."""
        self._rounds = Rounds()
        self._piped = None if path.is_file() else list(read_chain(path))
        self._length: int | None = None
        self._first_hash: str | None = None
        self._last_seq = array("q")
        """Of each call's last line. Here and below, calls go by their number in the log."""
        self._approved: dict[int, bool] = {}
        last_calls: dict[str, int] = {}
        for line, number in self._numbered():
            if isinstance(line, CallLine):
                self._last_seq.append(line.seq)
                last_calls[_conversation_of(line)] = number
                if splitting:
                    self._rounds.count(line)
                notice(line)
            else:
                self._last_seq[number] = line.seq
                if line.event == "approval":
                    self._approved[number] = line.approved
        self._last_calls = set(last_calls.values())

    def __len__(self) -> int:
        return len(self._last_seq)

    def __iter__(self) -> Iterator[LoggedCall]:
        """Each call with the results that had come back before it. Its follow-ups come later."""
        rebuilder, doubts = _Rebuilder(self._rounds), Counter[Doubt]()
        awaiting: dict[int, tuple[LoggedCall, _Thread]] = {}
        for line, number in self._numbered():
            begun = rebuilder.begin(line) if isinstance(line, CallLine) else None
            logged, thread = begun or awaiting.pop(number)
            rebuilder.follow(line, logged, thread)
            if line.seq < self._last_seq[number]:
                awaiting[number] = logged, thread
            if begun:
                if number in self._last_calls:
                    rebuilder.forget(logged.line)
                if logged.doubt:
                    doubts[logged.doubt] += 1
                yield logged
        self.doubts = doubts

    def lines(self) -> Iterator[CallLine | FollowUp]:
        """Quicker, for those who need no conversation."""
        return (line for line, _ in self._numbered())

    def observed(self, *, conversations: bool = True) -> Iterator[ObservedCall]:
        """Those that could be read, as a policy is learned from them or checked against them."""
        if conversations:
            calls = iter(self)
        else:
            lines = (own for own in self.lines() if isinstance(own, CallLine))
            calls = (LoggedCall(own, _call_of(own, None), False) for own in lines)
        for number, logged in enumerate(calls):
            if logged.readable:
                yield _observed(logged, self._approved.get(number))

    def _numbered(self) -> Iterator[tuple[CallLine | FollowUp, int]]:
        numbers = count()
        return join_calls(self._records(), lambda line: next(numbers))

    def _records(self) -> Iterator[Json]:
        records, length = read_chain(self.path) if self._piped is None else self._piped, 0
        for record in islice(records, self._length):
            if not length:
                if self._first_hash not in (None, record["hash"]):
                    break
                self._first_hash = record["hash"]
            length += 1
            yield record
        if self._length not in (None, length):
            raise WorkFailed(f"{self.path} was cut or replaced while it was read. Try again.")
        self._length = length


def logged_calls(path: Path) -> list[LoggedCall]:
    """Every call at once, with its follow-ups. Raises BrokenChain."""
    return list({logged.line.call_id: logged for logged in PastCalls(path)}.values())


def calls_in_log(path: Path) -> list[ObservedCall]:
    """As it was released. It splits no conversation, since it could not say that it had guessed."""
    return list(PastCalls(path, splitting=False).observed())


def messages_of(context: Context) -> list[Json]:
    """Chat messages that read as this context, which does not say when the user spoke."""
    said = [{"role": "user", "content": text} for text in context.user_messages]
    return said + [own for pair in enumerate(context.steps, 1) for own in _step_messages(*pair)]


def _step_messages(number: int, step: Step) -> Iterator[Json]:
    function = {"name": step.name, "arguments": dumps(step.arguments).decode()}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    yield {"role": "assistant", "tool_calls": [call]}
    if step.result is not None:
        yield {"role": "tool", "tool_call_id": call["id"], "content": step.result}


def _conversation_of(line: CallLine) -> str:
    return line.conversation or line.call_id


def _in_one_answer(before: CallLine, line: CallLine) -> bool:
    """An answer's calls are written together, and all but the first have null for the user."""
    follows = line.seq == before.seq + 1 and line.conversation == before.conversation
    return follows and vars(line).get("user_messages", ()) is None


def _call_of(line: CallLine, context: Context | None) -> Call:
    arguments = line.arguments if isinstance(line.arguments, dict) else {}
    tool = {"description": line.description, "parameters": line.parameters}
    proposed = ProposedCall(line.tool, arguments, tool, fault=line.fault)
    return calls_of([proposed], context, Identity(**line.identity or {}), lambda: line.call_id)[0]


def _observed(logged: LoggedCall, approved: bool | None) -> ObservedCall:
    line = logged.line
    unopposed = line.decision in (None, "allow") and line.released is not False
    accepted = unopposed if approved is None else approved
    ruled = line.decision, line.by_policy, line.arm, logged.doubt
    return ObservedCall(logged.call, line.case, line.benchmark, accepted, line.seq, *ruled)
