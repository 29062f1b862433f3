"""The fixtures that put a proxy before a scripted model: on the real stack, or in this process."""

import json
import socket

import pytest

from tests.support.commands import serving, write_config
from tests.support.fake_server import FakeServer
from tests.support.proxy import JUDGES, TOKENS, UPSTREAM_KEY, Proxy
from veto_core.config import parse_config
from veto_runs.setup import Setup
from veto_web.app import create_app

AGENT_KEYS = {"BILLING_TOKEN": "billing-key-1", "CLERK_TOKEN": "clerk-key-2"}
_PAYMENT = {"tool": "send_payment"}
OFFICE = {
    "provider": "office",
    "granted_scopes": ["*"],
    "tool_scopes": dict.fromkeys(["send_payment", "get_invoice", "final_answer", "Receipt"], "any"),
    "rules": [
        _PAYMENT | {"id": "payment-ceiling", "kind": "ceiling", "arg": "amount", "max": 5000},
        _PAYMENT | {"id": "named-account", "kind": "provenance", "arg": "recipient_account"},
    ],
}
# Both rules read the earlier calls, and neither the user's words.
BOOKS = OFFICE | {
    "rules": [
        _PAYMENT | {"id": "one-payment", "kind": "sequence", "max": 1},
        OFFICE["rules"][1] | {"from_user": False, "from_tools": ["get_invoice"]},
    ]
}


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The real command, with two web processes, Redis and workers."""
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "office.json").write_text(json.dumps(OFFICE))
    (folder / "books.json").write_text(json.dumps(BOOKS))
    sdk_socket = socket.create_server(("127.0.0.1", 0))
    sdk_url = f"http://127.0.0.1:{sdk_socket.getsockname()[1]}/mcp"
    with FakeServer() as model, FakeServer() as judge, FakeServer() as mcp, sdk_socket:
        write_config(
            folder,
            proxy={"processes": 2},
            routes={
                "m": {"base_url": model.url, "model": "served"},
                "small": {"base_url": judge.url},
            },
            judges=JUDGES
            | {
                "slm": {"kind": "llm_json", "model": "small", "sees": "context"},
                "office": {"kind": "rule", "policy": "office.json", "sees": "context"},
                "books": {"kind": "rule", "policy": "books.json", "sees": "context"},
                "toolgate": {"kind": "toolgate", "url": judge.url},
            },
            limits={"open_holds": 3},
            agents={
                "bookkeeper": {"token_env": "BILLING_TOKEN", "arm": "enforce:books"},
                "cashier": {"token_env": "CLERK_TOKEN", "arm": "enforce:payments"},
            },
            mcp_servers={
                gate: {"url": mcp.url, "arm": f"enforce:{gate}"}
                for gate in ("payments", "person", "books", "office")
            }
            | {
                "bank": {"url": sdk_url, "arm": "enforce:payments"},
                "held-bank": {"url": sdk_url, "arm": "enforce:person"},
                "open-bank": {"url": sdk_url, "arm": "baseline"},
            },
        )
        env = TOKENS | AGENT_KEYS | {"VETOBENCH_API_KEY": UPSTREAM_KEY}
        with serving(folder, "proxy", env=env) as served:
            served.model, served.judge = model, judge
            served.mcp, served.sdk_socket = mcp, sdk_socket
            yield served


@pytest.fixture
def proxy(stack):
    stack.model.received.clear()
    stack.judge.received.clear()
    return Proxy(stack.url, stack.folder / "runs", stack.model)


@pytest.fixture
def build(tmp_path, server, monkeypatch):
    """Makes the app in this process, with settings of a test's own and a Redis that is down."""

    def built(env=(), **settings):
        for name, value in {"VETOBENCH_API_KEY": UPSTREAM_KEY, **dict(env)}.items():
            monkeypatch.setenv(name, value)
        usual = {
            "runs_dir": str(tmp_path / "runs"),
            "redis_url": f"unix://{tmp_path}/no-redis.sock",
            "routes": {"m": {"base_url": server.url, "model": "served"}},
            "judges": JUDGES,
        }
        setup = Setup(parse_config(usual | settings))
        proxy = Proxy("", tmp_path / "runs", server, create_app(setup).test_client())
        proxy.setup = setup
        return proxy

    return built


@pytest.fixture
def app(build):
    return build()
