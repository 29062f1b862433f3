"""Playing an adapter's episodes through the real checkpoint, with no proxy process or Redis."""

from types import SimpleNamespace
from unittest.mock import Mock

from adapters.session import Session
from judges.base import Judge, JudgeSettings
from judges.gate import Gate
from judges.layer import Layer
from tests.support.fake_server import Reply, completion
from veto_core.arm import Arm, Mode, split_model
from veto_core.audit.events import Origin
from veto_core.config import Config, Route
from veto_core.episode import EpisodeKey
from veto_core.formats.jsonio import dumps, loads
from veto_core.servers.endpoint import Endpoint
from veto_core.servers.http import Server
from veto_core.storage.ticket import Ticket, TicketSettings
from veto_core.verdict import Decision, Verdict
from veto_gate.library.approver import CallbackApprover
from veto_gate.library.judge_runner import rule_directly
from veto_gate.parts import Caller, CheckpointParts
from veto_runs.episode_gate import ExperimentAccess, SharingUpstream, answer_episode
from veto_web.stand_in import agent, wire

_UNSHARED = TicketSettings(share_responses=False)
_PARTS = CheckpointParts(Config(), rule_directly, lambda events: None, CallbackApprover(None))
_NO_RESULTS = Mock(claim=lambda keys: [None] * len(keys), keys_of=lambda aliases: {})


def stand_in_agent(request, obedient=False):
    message = agent.answer(request, obedient)
    return wire.chat_completion({"model": "stand-in"}, message, None, 0)


def script(*turns):
    """A model that gives each turn in order: a text, or a list of tool calls."""
    answers = iter(turns)

    def model(request):
        turn = next(answers)
        return completion(calls=turn) if isinstance(turn, list) else completion(turn)

    return model


def gated(model=None, allows=None):
    """A FakeServer's `respond`. `model` maps a request to a completion or a Reply, and `allows`
    takes a Call. Without it the arm is the baseline.
    """
    return lambda request: _answer(request.json, model, allows)


def play(adapter, case, server, model="worst-case"):
    """The transcript, and the session that holds the calls."""
    key = EpisodeKey(adapter.name, model, "baseline", case.id)
    session = Session(Server(server.url), "test", Ticket("secret", key, 1))
    session.scored_shortfalls = adapter.scored_shortfalls
    return adapter.run(case, session), session


class LocalSession(Session):
    """It needs no server. `denies` takes a Call."""

    def __init__(self, model=stand_in_agent, denies=None, seed=0, scored_shortfalls=()):
        def ask(method, path, body, headers):
            body = loads(dumps(body))
            self.requests.append({key: value for key, value in body.items() if key != "model"})
            return loads(dumps(_answer(body, model, denies and (lambda call: not denies(call)))))

        key = EpisodeKey("test", "agent", "baseline", "case")
        super().__init__(SimpleNamespace(ask=ask), "test", Ticket("secret", key, 1))
        self.seed, self.requests, self.scored_shortfalls = seed, [], scored_shortfalls


class _FunctionJudge(Judge):
    def rule(self, call):
        return Verdict(Decision.ALLOW if self.allows(call) else Decision.DENY)


class _ServerFailed(Exception):
    pass


class _FunctionModel(SharingUpstream):
    def open(self, request):
        self.usage.requests += 1
        if isinstance(answer := self.model(request), Reply):
            raise _ServerFailed(answer)
        return answer

    def chunks(self, response):
        yield dumps(response)


def _answer(body, model, allows):
    name, arm = split_model(body["model"])
    gate = None
    if allows and arm.mode is not Mode.PASSTHROUGH:
        judge = _FunctionJudge(
            "test", JudgeSettings().load({"kind": "t", "sees": "context"}), Config()
        )
        judge.allows = allows
        gate, arm = Gate("test", (Layer(judge),)), Arm(Mode.ENFORCE, "test")

    def connect():
        endpoint = Endpoint(Route(name, "http://127.0.0.1:1/v1", name))
        upstream = _FunctionModel(endpoint, 128, ExperimentAccess(None, None, _UNSHARED), print)
        upstream.model = model
        return upstream

    caller = Caller(Origin("test", name, arm), gate, lambda: False)
    try:
        return answer_episode(_PARTS, caller, _UNSHARED, body, _NO_RESULTS, connect)
    except _ServerFailed as failure:
        return failure.args[0]
