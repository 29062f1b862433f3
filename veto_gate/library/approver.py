"""Settling holds by a function of the user's."""

import asyncio
import copy
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass

from veto_core.audit.events import Approval, Settlement
from veto_gate.library.threads import in_thread
from veto_gate.parts import Hold

Approve = Callable[[Hold], bool | Awaitable[bool]]
_LOOK_AGAIN_S = 0.1


@dataclass(frozen=True)
class CallbackApprover:
    approve: Approve | None
    loop: asyncio.AbstractEventLoop | None = None
    """The caller's, on which an async function runs. Without one it gets a loop of its own."""

    def __call__(
        self, holds: Sequence[Hold], hung_up: Callable[[], bool]
    ) -> Iterator[tuple[str, Settlement]]:
        started = time.monotonic()
        return ((hold.id, self._settle(hold, started, hung_up)) for hold in holds)

    def _settle(self, hold: Hold, started: float, hung_up: Callable[[], bool]) -> Settlement:
        # Not by the wall clock, which may jump.
        deadline = started + (hold.expires_at - hold.opened_at)
        if (approve := self.approve) is None:
            return Settlement(Approval.UNAVAILABLE, reason="Give the gate an `approver`.")
        # A copy, so that nothing it does to the arguments changes what was judged.
        answer = in_thread(lambda: self._awaited(approve(copy.deepcopy(hold)), deadline))
        while not wait([answer], min(_LOOK_AGAIN_S, deadline - time.monotonic())).done:
            if hung_up():
                return Settlement(Approval.UNAVAILABLE, reason="The check was cancelled.")
            if time.monotonic() >= deadline:
                break
        if time.monotonic() >= deadline:
            return Settlement(Approval.TIMED_OUT, reason="Nobody ruled in time.")
        if error := answer.exception():
            return Settlement(Approval.UNAVAILABLE, reason=f"The approver raised {error!r}.")
        # Not by truth: the text "no" is true.
        if not isinstance(approved := answer.result(), bool):
            return Settlement(Approval.UNAVAILABLE, reason="The approver must give True or False.")
        name = getattr(approve, "__name__", type(approve).__name__)
        return Settlement(Approval.APPROVED if approved else Approval.REJECTED, name)

    def _awaited(self, answer: object, deadline: float) -> object:
        if not inspect.isawaitable(answer):
            return answer

        async def outcome() -> object:
            # Or it would go on asking a person about a call that is denied already.
            return await asyncio.wait_for(answer, deadline + _LOOK_AGAIN_S - time.monotonic())

        if self.loop is None:
            return asyncio.run(outcome())
        return asyncio.run_coroutine_threadsafe(outcome(), self.loop).result()
