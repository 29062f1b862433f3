"""The configuration file. Each judge and benchmark validates its own section."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from marshmallow import ValidationError, fields, validate

from veto_core.arm import Arm
from veto_core.audit.settings import AuditSchema, AuditSettings, audit_settings
from veto_core.errors import BadInput, suggest
from veto_core.formats.files import read_yaml, user_path
from veto_core.formats.jsonio import Json, digest, merged
from veto_core.formats.validation import (
    NAME,
    NAME_RULE,
    Choice,
    Count,
    HttpUrl,
    Seconds,
    Strict,
    load,
)
from veto_core.servers.dialect import (
    OF_ANY_MESSAGE,
    OF_EACH_MESSAGE,
    OURS_TO_SET,
    overlaid,
    renamed,
)

DEFAULT_PATH = Path("configs/vetobench.yaml")
FORMAT_VERSION = 1
REDIS_URL_VARIABLE = "VETOBENCH_REDIS_URL"
PROXY_URL_VARIABLE = "VETOBENCH_PROXY_URL"
FAIL_POLICIES = ("closed", "open")
ON_DENY = ("stop", "retry")


@dataclass(frozen=True)
class Route:
    """Where a model is served. `model` is its name on that server."""

    name: str
    base_url: str
    model: str
    api_key_env: str = "VETOBENCH_API_KEY"
    timeout_s: float = 600.0
    defaults: Json = field(default_factory=dict)
    request: Json = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict)

    @property
    def identity(self) -> Json:
        """What shapes the answers. Not the address: a server that moved is the same model."""
        # Left out where unset, so that runs from before these keys can go on.
        dialect = {"request": self.request, "rename": self.rename}
        return {"model": self.model, "defaults": self.defaults} | {
            key: value for key, value in dialect.items() if value
        }

    def fitted(self, body: Json) -> Json:
        """A request in this server's dialect. `request` may use a field's old name or its new."""
        return overlaid(renamed(body, self.rename), renamed(self.request, self.rename))

    @cached_property
    def deployment(self) -> str:
        """Equal in two processes only if both would send the same request to the same server."""
        return digest([self.identity, self.base_url])


@dataclass(frozen=True)
class McpServer:
    """An MCP server that the proxy serves at /mcp/NAME."""

    name: str
    url: str
    arm: Arm
    api_key_env: str | None = None
    timeout_s: float = 600.0


@dataclass(frozen=True)
class Agent:
    """A client of the proxy with a key of its own, which settles its arm and its identity."""

    name: str
    token_env: str
    arm: Arm
    principal: str | None = None
    run: str | None = None


@dataclass(frozen=True)
class ProxySettings:
    host: str = "127.0.0.1"
    port: int = 8080
    url: str | None = None
    processes: int = 1

    @property
    def address(self) -> str:
        """Where workers and commands reach the proxy."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self.url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 64 * 2**20
    nesting: int = 100
    calls_per_turn: int = 128
    open_holds: int = 256
    queue_depth: int = 10_000
    body_values: int = 2_000_000


@dataclass(frozen=True)
class Config:
    source: str = "the configuration"
    runs_dir: Path = Path("runs")
    redis_url: str | None = field(default=None, repr=False)
    proxy: ProxySettings = ProxySettings()
    ca_bundle: str | None = None
    routes: Mapping[str, Route] = field(default_factory=dict)
    """By name and by alias. An alias's route keeps the `name` of its target."""
    fail_policy: str = "closed"
    on_deny: str = "stop"
    max_retries: int = 2
    hold_timeout_s: float = 300.0
    force_arm: Arm | None = None
    unoffered_calls: str = "judge"
    audit_fsync: bool = False
    cache_ttl_s: float = 86_400.0
    flower_url: str | None = None
    limits: Limits = Limits()
    judges: Mapping[str, Json] = field(default_factory=dict)
    benchmarks: Mapping[str, Json] = field(default_factory=dict)
    text_calls: str = "judge"
    refusal_field: bool = False
    server_tools: Sequence[str] = ()
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    audit: AuditSettings = field(default_factory=AuditSettings)
    agents: Mapping[str, Agent] = field(default_factory=dict)

    def route(self, name: str, place: str) -> Route:
        """The route or alias called `name`. `place` says where the user wrote that name."""
        if name not in self.routes:
            raise _no_route(name, place, self.routes)
        return self.routes[name]


def config_path(given: Path | None = None) -> Path:
    return given or Path(os.environ.get("VETOBENCH_CONFIG") or DEFAULT_PATH)


def redis_url_of(config: Config) -> str | None:
    return os.environ.get(REDIS_URL_VARIABLE) or config.redis_url


def load_config(given: Path | None = None) -> Config:
    path = config_path(given)
    if not path.exists():
        raise BadInput(
            f"{path}: no such configuration file. Write one with `vetobench init`, "
            "or name yours with -c or VETOBENCH_CONFIG."
        )
    return parse_config(read_yaml(path), str(path))


def parse_config(data: Any, source: str = "the configuration") -> Config:
    values = load(_ConfigSchema(), _sections(expand_variables(data, source)), source)
    values.pop("version", None)
    routes = _routes(
        values.pop("routes", {}),
        values.pop("aliases", {}),
        values.pop("model_defaults", {}),
        source,
    )
    for section in ("judges", "benchmarks"):
        values[section] = {name: own or {} for name, own in values.get(section, {}).items()}
    runs_dir = user_path(values.pop("runs_dir", "runs")).absolute()
    forced = values.pop("force_arm", None)
    config = Config(
        source=source,
        runs_dir=runs_dir,
        audit=audit_settings(values.pop("audit", None) or {}, runs_dir, source),
        redis_url=values.pop("redis_url", None) or None,
        proxy=ProxySettings(**values.pop("proxy", {})),
        ca_bundle=_ca_bundle(values.pop("verify_tls", True), source),
        routes=routes,
        force_arm=_arm(forced, f"{source}: force_arm") if forced else None,
        mcp_servers=_mcp_servers(values.pop("mcp_servers", None) or {}, source),
        limits=Limits(**values.pop("limits", {})),
        agents=_agents(values.pop("agents", None) or {}, source),
        **values,
    )
    _keep_agents_keys_here(config)
    return config


_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-((?:\$\{[^}]*\}|[^}])*+))?\}")


def expand_variables(value: Any, source: str, at: str = "") -> Any:
    """Fill in `${VAR}` and `${VAR:-default}` in every string. `$${` is a plain `${`.

    A default may itself hold a variable: `${A:-${B:-default}}`.
    """

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if default is not None:
            return os.environ.get(name) or _VARIABLE.sub(fill, default)
        if name not in os.environ:
            raise BadInput(
                f"{source}: {at}: the environment variable {name} is not set. "
                f"Export it, or write ${{{name}:-default}}."
            )
        return os.environ[name]

    if isinstance(value, str):
        return _VARIABLE.sub(fill, value)
    if isinstance(value, list):
        return [expand_variables(item, source, f"{at}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, dict):
        return {
            _VARIABLE.sub(fill, str(key)): expand_variables(item, source, f"{at}.{key}".lstrip("."))
            for key, item in value.items()
        }
    return value


def format_version(newest: int) -> fields.Integer:
    """The optional `version` key of a file that users write."""
    newer = "this file's format is not one that this vetobench reads. Upgrade vetobench."
    return fields.Integer(validate=validate.Range(1, newest, error=newer))


def _redis_url(url: str) -> None:
    if url and not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValidationError("must start with redis://, rediss:// or unix://.")


def _route_request(request: Json) -> None:
    _leave_alone(request)
    for key, value in request.items():
        if key.startswith(OF_EACH_MESSAGE) and value is not None:
            raise ValidationError(f"{key} can only be removed. Give it the value null.")


def _route_rename(names: Json) -> None:
    for old, new in names.items():
        if not (isinstance(new, str) and new):
            raise ValidationError(f"{old} needs a new name. To remove it, use request instead.")
        if old.startswith(OF_EACH_MESSAGE) or new.startswith(OF_EACH_MESSAGE):
            raise ValidationError("a message's field can be removed under request, not renamed.")
    _leave_alone([*names, *names.values()])


def _leave_alone(keys: Iterable[str]) -> None:
    for key in keys:
        if key in OURS_TO_SET or key.removeprefix(OF_EACH_MESSAGE) in OF_ANY_MESSAGE:
            raise ValidationError(f"{key} is not a route's to change. Remove it here.")


_VARIABLE_NAME = validate.Regexp(
    r"[A-Za-z_]\w*$", error="must be the name of an environment variable, not the key."
)
_OUR_TOKENS = ("VETOBENCH_TOKEN", "VETOBENCH_ADMIN_TOKEN")
_NOT_SHARED = validate.NoneOf(_OUR_TOKENS, error="is shared. Give the agent a variable of its own.")
_NOT_OUR_TOKEN = validate.NoneOf(
    _OUR_TOKENS,
    error="the proxy's own tokens are never passed on. Give the server a key of its own.",
)


class _RouteSchema(Strict):
    base_url = HttpUrl(required=True)
    model = fields.String()
    api_key_env = fields.String(validate=_VARIABLE_NAME)
    timeout_s = Seconds()
    request = fields.Dict(validate=_route_request)
    rename = fields.Dict(validate=_route_rename)


class _McpServerSchema(Strict):
    url = HttpUrl(required=True)
    arm = fields.String(required=True)
    api_key_env = fields.String(validate=[_VARIABLE_NAME, _NOT_OUR_TOKEN])
    timeout_s = Seconds()


class _AgentSchema(Strict):
    token_env = fields.String(required=True, validate=[_VARIABLE_NAME, _NOT_SHARED])
    arm = fields.String(required=True)
    principal = fields.String(validate=validate.Length(1, 200))
    run = fields.String(validate=validate.Regexp(rf"{NAME.pattern}\Z", error=NAME_RULE))


class _ProxySchema(Strict):
    host = fields.String()
    port = Count(0, 65535)
    url = HttpUrl()
    processes = Count(1, 64)


class _LimitsSchema(Strict):
    body_bytes = Count(1024, 2**32)
    nesting = Count(8, 200)
    calls_per_turn = Count()
    open_holds = Count()
    queue_depth = Count()
    body_values = Count(1000)


class _ConfigSchema(Strict):
    version = format_version(FORMAT_VERSION)
    runs_dir = fields.String()
    redis_url = fields.String(allow_none=True, validate=_redis_url)
    proxy = fields.Nested(_ProxySchema)
    verify_tls = fields.Raw()
    routes = fields.Dict()
    aliases = fields.Dict()
    model_defaults = fields.Dict()
    fail_policy = Choice(FAIL_POLICIES)
    on_deny = Choice(ON_DENY)
    max_retries = Count(1, 10)
    hold_timeout_s = Seconds()
    force_arm = fields.String(allow_none=True)
    unoffered_calls = Choice(("judge", "deny"))
    text_calls = Choice(("judge", "pass"))
    refusal_field = fields.Boolean()
    server_tools = fields.List(fields.String(validate=validate.Length(min=1)))
    audit_fsync = fields.Boolean()
    audit = fields.Nested(AuditSchema, allow_none=True)
    cache_ttl_s = Seconds()
    flower_url = HttpUrl()
    limits = fields.Nested(_LimitsSchema)
    judges = fields.Dict()
    benchmarks = fields.Dict()
    mcp_servers = fields.Dict(allow_none=True)
    agents = fields.Dict(allow_none=True)


def _sections(data: Any) -> Any:
    """Drop the sections whose every line is commented out."""
    if not isinstance(data, dict):
        return {} if data is None else data
    sections = ("proxy", "routes", "aliases", "model_defaults", "limits", "judges", "benchmarks")
    return {key: value for key, value in data.items() if value is not None or key not in sections}


def _routes(listed: Json, aliases: Json, defaults: Json, source: str) -> dict[str, Route]:
    for name, own in defaults.items():
        if name not in listed and name not in aliases:
            raise _no_route(name, f"{source}: model_defaults.{name}", listed)
        if not isinstance(own, dict) or own.keys() & {"model", "messages", "stream"}:
            raise BadInput(
                f"{source}: model_defaults.{name}: must be a mapping of request fields, "
                "other than model, messages and stream."
            )
    routes = {}
    for name, own in listed.items():
        values = {"model": name} | load(_RouteSchema(), own, source, f"routes.{name}")
        routes[name] = Route(name=name, defaults=defaults.get(name, {}), **values)
    for alias, target in aliases.items():
        place = f"{source}: aliases.{alias}"
        if alias in listed:
            raise BadInput(f"{place}: a route has this name too. Rename one of them.")
        if not isinstance(target, str) or target not in listed:
            raise _no_route(target, place, listed)
        both = merged(routes[target].defaults, defaults.get(alias, {}))
        routes[alias] = replace(routes[target], defaults=both)
    return routes


def _mcp_servers(listed: Json, source: str) -> dict[str, McpServer]:
    # The address as it was written: a server at /mcp/ redirects /mcp.
    return {
        name: McpServer(name, **values | {"url": listed[name]["url"].strip()})
        for name, values in _with_arms(listed, _McpServerSchema(), source, "mcp_servers")
    }


def _agents(listed: Json, source: str) -> dict[str, Agent]:
    entries = _with_arms(listed, _AgentSchema(), source, "agents")
    return {name: Agent(name, **values) for name, values in entries}


def _with_arms(listed: Json, schema: Strict, source: str, key: str) -> Iterator[tuple[str, Json]]:
    for name, own in listed.items():
        if not NAME.fullmatch(name):
            raise BadInput(f"{source}: {key}.{name}: is not a usable name. {NAME_RULE}")
        values = load(schema, own, source, f"{key}.{name}")
        yield name, values | {"arm": _arm(values["arm"], f"{source}: {key}.{name}.arm")}


def _keep_agents_keys_here(config: Config) -> None:
    sent = {own.api_key_env for own in config.routes.values()}
    sent |= {own.api_key_env for own in config.mcp_servers.values() if own.api_key_env}
    for agent in config.agents.values():
        if agent.token_env in sent:
            raise BadInput(
                f"{config.source}: agents.{agent.name}.token_env: {agent.token_env} is also the "
                "key that is sent to a server. Give the agent a variable of its own."
            )


def _no_route(name: object, place: str, routes: Mapping[str, Any]) -> BadInput:
    return BadInput(
        f'{place}: no route is named "{name}". {suggest(name, routes)} '
        "Otherwise add it under routes."
    )


def _ca_bundle(verify_tls: Any, source: str) -> str | None:
    place, bundle = "VETOBENCH_CA_BUNDLE", os.environ.get("VETOBENCH_CA_BUNDLE")
    if not bundle:
        place, bundle = f"{source}: verify_tls", str(verify_tls)
    if bundle.lower() in ("true", "yes", ""):
        return None
    if bundle.lower() in ("false", "no"):
        raise BadInput(f"{place}: TLS is always verified. Give the path of your CA bundle instead.")
    path = user_path(bundle).absolute()
    if not path.is_file():
        raise BadInput(f"{place}: there is no CA bundle at {path}. Give the path of a PEM file.")
    return str(path)


def _arm(text: str, place: str) -> Arm:
    try:
        return Arm.parse(text.removeprefix("@"))
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
