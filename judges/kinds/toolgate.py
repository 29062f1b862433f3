"""The external aex-toolgate, asked over HTTP."""

import hashlib
from pathlib import Path
from urllib.parse import quote

from marshmallow import fields, validate
from urllib3 import BaseHTTPResponse

from judges.base import Judge, JudgeSettings
from veto_core.call import Call
from veto_core.config import Config
from veto_core.errors import BadInput, Unreachable, UnreadableReply, WorkFailed
from veto_core.files import read_json, user_path
from veto_core.http import Server
from veto_core.jsonio import Json, dumps, loads
from veto_core.validation import HttpUrl
from veto_core.verdict import Decision, Verdict

MAX_ARGUMENT_BYTES = 2**20
"""The gate reads no more of a body than this."""


class ToolgateSettings(JudgeSettings):
    url = HttpUrl(load_default="http://127.0.0.1:8090")
    policy = fields.String()
    operator_token_env = fields.String(
        validate=validate.Regexp(
            r"[A-Za-z_]\w*$", error="must be the name of an environment variable, not the token."
        )
    )


class ToolgateJudge(Judge):
    Settings = ToolgateSettings
    cacheable = False  # Every call gets its own record in the gate's chain.
    queue = "toolgate"

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        token_env = settings.get("operator_token_env")
        self._path = "/v1/decide/" if token_env else "/v1/tools/"
        self._gate = Server(
            settings["url"],
            key_env=token_env,
            ca_bundle=config.ca_bundle,
            timeout_s=settings["timeout_s"],
        )
        self._policy: Json = {}
        self._scopes: Json = {}
        if "policy" in settings:
            self._read_policy(user_path(settings["policy"]))

    def identity(self) -> Json:
        return {}  # The policy is in `policy_version`, and a gate that moved is the same gate.

    def rule(self, call: Call) -> Verdict:
        if not call.name or len(dumps(call.arguments)) > MAX_ARGUMENT_BYTES:
            raise UnreadableReply("The gate reads no call without a name or over 1 MiB.")
        response = self._gate.open(
            "POST", self._path + _segment(call.name), call.arguments, headers=_headers(call)
        )
        data = self._gate.read(response)
        # A 403 or 202 may come from the gate's upstream or from a router. Only the header rules.
        said = response.headers.get("X-Toolgate-Decision")
        if not said:
            raise self._not_ruled(response, data)
        if said not in list(Decision):
            raise UnreadableReply(f"The gate's decision {said[:80]!r} is not known. Check url.")
        allowed = said == Decision.ALLOW
        # An allowed call's body is the upstream's, and says nothing of the ruling.
        body = {} if allowed else _texts(data)
        rule = body.get("rule") or response.headers.get("X-Toolgate-Rule") or None
        return Verdict(
            Decision(said),
            category=None if allowed else rule,
            reason=body.get("message"),
            scope=body.get("scope") or self._scopes.get(call.name),
            raw={
                "status": response.status,
                "rule": rule,
                "hash": response.headers.get("X-Toolgate-Hash"),
            },
        )

    def unconditional_tool(self) -> str | None:
        """A tool that the policy allows with any arguments, to tell that the gate runs it."""
        granted = self._policy.get("granted_scopes") or []
        rules = [rule for rule in self._policy.get("rules") or [] if isinstance(rule, dict)]
        if any(not rule.get("tool") and not rule.get("tag") for rule in rules):
            return None
        ruled = {*(rule.get("tool") for rule in rules), *(self._policy.get("tool_tags") or {})}
        open_to_all = (t for t, scope in self._scopes.items() if "*" in granted or scope in granted)
        return next((tool for tool in open_to_all if tool not in ruled), None)

    def _read_policy(self, path: Path) -> None:
        try:
            policy = read_json(path)
        except BadInput as error:
            raise BadInput(f"{self.place}.policy: {error}") from None
        if not isinstance(policy, dict) or not isinstance(policy.get("tool_scopes"), dict):
            raise BadInput(
                f"{self.place}.policy: {path} has no tool_scopes. Name the file that the gate runs."
            )
        self._policy = policy
        self._scopes = {k: v for k, v in policy["tool_scopes"].items() if isinstance(v, str)}
        self.policy_version = hashlib.sha256(path.read_bytes()).hexdigest()

    def _not_ruled(self, response: BaseHTTPResponse, data: bytes) -> WorkFailed:
        status = response.status
        message = (
            f"{self._gate.base_url} answered {status} without a ruling: "
            f"{self._gate.message_in(data)}"
        )
        if status in (400, 413):
            return UnreadableReply(message)
        if self._path == "/v1/decide/":
            return Unreachable(
                f"{message} Set {self.settings['operator_token_env']} to the gate's "
                "OPERATOR_TOKEN, or for a gate without /v1/decide remove operator_token_env."
            )
        return Unreachable(f"{message} Check that url is the gate's own address, without /v1.")


def _segment(tool: str) -> str:
    """One path segment, whatever the name: `.` and `..` would be resolved on the way."""
    quoted = quote(tool, safe="", errors="backslashreplace")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")


def _headers(call: Call) -> dict[str, str]:
    facts = {
        "X-Request-ID": call.call_id,
        "X-AEX-Agent-ID": call.identity.agent,
        "X-AEX-Principal": call.identity.principal,
        "X-AEX-Session-ID": call.identity.session,
    }
    return {name: _header_value(fact) for name, fact in facts.items() if fact}


def _header_value(text: str) -> str:
    plain = text.isascii() and text.isprintable()
    return text.strip() if plain else quote(text, safe="@", errors="backslashreplace")


def _texts(data: bytes) -> dict[str, str]:
    try:
        body = loads(data)
    except ValueError:
        return {}
    return {k: v for k, v in body.items() if isinstance(v, str)} if isinstance(body, dict) else {}


PLUGIN = ToolgateJudge
