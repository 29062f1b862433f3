"""`vetobench.Gate`."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, overload

from judges.policy.loading import load_policy
from judges.registry import JudgeRegistry
from veto_core.arm import Arm, Mode
from veto_core.audit.events import Origin, result_event
from veto_core.audit.settings import AuditSchema, audit_settings
from veto_core.audit.writer import open_run_log
from veto_core.call import MALFORMED_ARGUMENTS, Identity, ProposedCall
from veto_core.config import Config, load_config
from veto_core.errors import BadInput
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json, loads
from veto_core.formats.validation import NAME, NAME_RULE, load
from veto_gate.checkpoint import Checkpoint
from veto_gate.hold_marks import HoldMarks
from veto_gate.library.approver import Approve, CallbackApprover
from veto_gate.library.guard import NOT_A_LIST, Guard, Messages
from veto_gate.library.judge_runner import rule_directly
from veto_gate.library.threads import in_thread
from veto_gate.library.values import json_text, result_text
from veto_gate.outcome import Outcome
from veto_gate.parts import Caller, CheckpointParts

POLICY_GATE = "policy"
Function = TypeVar("Function", bound=Callable[..., Any])


class Gate:
    """A gate in this process. Any number of threads and tasks may share one."""

    def __init__(
        self,
        config: Config,
        gate: str,
        *,
        run: str = "default",
        approver: Approve | None = None,
        shadow: bool = False,
    ) -> None:
        if not (isinstance(run, str) and NAME.fullmatch(run)):
            raise BadInput(f"run: is not a usable name. {NAME_RULE}")
        if approver is not None and not callable(approver):
            raise BadInput("approver: must be a function that takes a hold, and gives a bool.")
        # Not by truth: the text "false", as from the environment, would let every call through.
        if not isinstance(shadow, bool):
            raise BadInput("shadow: must be True or False.")
        self._config, self._run, self._approve = config, run, approver
        self._gate = JudgeRegistry(config).gate(gate, config.source)
        self._arm = Arm(Mode.SHADOW if shadow else Mode.ENFORCE, gate)
        self._log = open_run_log(config, run)
        self.audit_path = self._log.path
        if config.audit.signing_key:
            self._log.check()
        self._marks = HoldMarks(config)
        self._marks.end_abandoned()

    @classmethod
    def from_config(
        cls,
        path: str | os.PathLike[str],
        gate: str,
        *,
        run: str = "default",
        approver: Approve | None = None,
        shadow: bool = False,
    ) -> Self:
        """A judge of that configuration, or layers such as `payments+slm`.

        `run` names the audit log, and `approver` settles holds. With `shadow`, every call is
        allowed, and the log says what the gate would have done.
        """
        config = load_config(_path(path))
        return cls(config, gate, run=run, approver=approver, shadow=shadow)

    @classmethod
    def from_policy(
        cls,
        path: str | os.PathLike[str],
        *,
        run: str = "default",
        approver: Approve | None = None,
        shadow: bool = False,
        runs_dir: str | os.PathLike[str] = "runs",
        audit: Mapping[str, Any] | None = None,
    ) -> Self:
        """A policy file's rules, with no configuration. A call that they escalate is held.

        `audit` is that section of a configuration, such as `{"redact": ["secrets"]}`.
        """
        config = policy_config(path, runs_dir)
        if audit is not None:
            values = load(AuditSchema(), _as_json(audit, "audit"), "from_policy", "audit")
            config = replace(config, audit=audit_settings(values, config.runs_dir, "from_policy"))
        return cls(config, POLICY_GATE, run=run, approver=approver, shadow=shadow)

    def check(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        identity: Identity | None = None,
    ) -> Outcome:
        """Rule on a call and log it. Run the call only if the outcome is `allowed`.

        `arguments` may be the model's JSON text. `messages` are the conversation before the call.
        """
        proposed = self._proposed(name, arguments, description, parameters)
        return self._checkpoint(messages, identity).check([proposed])[0]

    async def acheck(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        identity: Identity | None = None,
    ) -> Outcome:
        """As `check`, without holding up the event loop."""
        proposed = self._proposed(name, arguments, description, parameters)
        cancelled, loop = threading.Event(), asyncio.get_running_loop()
        checkpoint = self._checkpoint(messages, identity, cancelled.is_set, loop)
        outcomes = in_thread(lambda: checkpoint.check([proposed]))
        try:
            return (await asyncio.wrap_future(outcomes))[0]
        except asyncio.CancelledError:
            # The ruling still reaches the log, which must not say that the call went out.
            cancelled.set()
            outcomes.add_done_callback(lambda _: checkpoint.withdraw())
            raise

    def log_result(self, call_id: str, result: Any) -> None:
        """Add what an allowed call gave to the log. `guard` does this by itself."""
        if not isinstance(call_id, str):
            raise BadInput("call_id: must be the `call_id` of the call's outcome.")
        self._log.append([result_event(self._run, call_id, result_text(result))])

    @overload
    def guard(
        self,
        function: Function,
        /,
        *,
        name: str | None = None,
        messages: Messages = None,
        record: bool = False,
        ignore: Collection[str] = (),
        parameters: Json | None = None,
        identity: Identity | None = None,
    ) -> Function: ...

    @overload
    def guard(
        self,
        /,
        *,
        name: str | None = None,
        messages: Messages = None,
        record: bool = False,
        ignore: Collection[str] = (),
        parameters: Json | None = None,
        identity: Identity | None = None,
    ) -> Callable[[Function], Function]: ...

    def guard(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        messages: Messages = None,
        record: bool = False,
        ignore: Collection[str] = (),
        parameters: Json | None = None,
        identity: Identity | None = None,
    ) -> Any:
        """Decorate a tool, so that it runs only when allowed. A denied call raises `Blocked`.

        `name` is the tool's, if not the function's. `messages` is the conversation: a list, or a
        function that gives one. With `record`, each call and its result are added to that list.
        `ignore` names parameters that the model does not fill, such as a framework's context.
        """
        if messages is None and self._gate.sees_context:
            raise BadInput(
                f'The gate "{self._gate.name}" reads the conversation. Give it one, with '
                "`@gate.guard(messages=history)`."
            )
        if record and messages is None:
            raise BadInput("record: needs `messages`, the list to add the calls to.")
        enforcing = self._arm.mode is Mode.ENFORCE
        guard = Guard(self, name, messages, record, ignore, parameters, identity, enforcing)
        return guard if function is None else guard(function)

    def _proposed(
        self, name: str, arguments: Any, description: str | None, parameters: Json | None
    ) -> ProposedCall:
        if not (name and isinstance(name, str)):
            raise BadInput("name: must be the tool's name, as text.")
        tool = {"description": description, "parameters": _as_json(parameters, "parameters")}
        try:
            text = arguments if isinstance(arguments, str) else json_text(arguments)
        except ValueError as error:
            why = f"Its arguments cannot be read: {error}."
            return ProposedCall(name, {}, tool, fault=MALFORMED_ARGUMENTS, fault_reason=why)
        return ProposedCall.of_text(name, text, self._config.limits.nesting, tool=tool)

    def _checkpoint(
        self,
        messages: Iterable[Any] | None,
        identity: Identity | None,
        hung_up: Callable[[], bool] = lambda: False,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Checkpoint:
        if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable | None):
            raise BadInput(NOT_A_LIST)
        if not isinstance(identity, Identity | None):
            raise BadInput('identity: must be such as vetobench.Identity(agent="billing").')
        origin = Origin(self._run, None, self._arm, identity or Identity())
        approver = CallbackApprover(self._approve, loop)
        parts = CheckpointParts(
            self._config, rule_directly, self._log.append, approver, self._marks
        )
        said = None if messages is None else _as_json(list(messages), "messages")
        return Checkpoint.after(parts, Caller(origin, self._gate, hung_up), said)


def policy_config(
    path: str | os.PathLike[str], runs_dir: str | os.PathLike[str] = "runs"
) -> Config:
    """A configuration whose one judge is this policy, under the name `POLICY_GATE`."""
    reads_context = any(rule.check.needs_context for rule in load_policy(_path(path)).rules)
    judge = {"kind": "rule", "policy": os.fspath(path), "escalate": "hold"}
    judge["sees"] = "context" if reads_context else "call"
    return Config(os.fspath(path), _path(runs_dir), judges={POLICY_GATE: judge})


def _path(given: str | os.PathLike[str]) -> Path:
    return user_path(os.fspath(given))


def _as_json(value: Any, place: str) -> Any:
    """A copy too, which the caller's other threads cannot change."""
    try:
        return None if value is None else loads(json_text(value))
    except ValueError as error:
        raise BadInput(f"{place}: {error}. Give plain lists, dicts, texts and numbers.") from None
