"""The makers' own client and server on either side of each door, and the lines of docs/mcp.md."""

import asyncio
import re
import shutil
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import uvicorn
import yaml
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.support import mcp_bank
from tests.support.commands import COMMAND, REPOSITORY, wait_for, write_config
from tests.support.mcp_doors import invoice
from tests.support.proxy import CLIENT_TOKEN, JUDGES, REFUSAL, Proxy
from veto_core.config import parse_config

MANUAL = (REPOSITORY / "docs/mcp.md").read_text()
ON_STDIO, ON_HTTP = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
REVISIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.fixture(scope="module")
def served_ledger(stack, tmp_path_factory):
    ledger = tmp_path_factory.mktemp("bank") / "ledger.txt"
    app = mcp_bank.bank(ledger).streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([stack.sdk_socket.dup()],))
    thread.start()
    yield ledger
    server.should_exit = True
    thread.join()


@pytest.fixture
def ledger(served_ledger):
    served_ledger.write_text("")
    return served_ledger


@asynccontextmanager
async def over_http(proxy, name, hooks=None, **options):
    async with httpx2.AsyncClient(headers=proxy.headers, timeout=60, event_hooks=hooks) as http:
        transport = streamable_http_client(f"{proxy.url}/mcp/{name}", http_client=http)
        async with Client(transport, **options) as client:
            yield client


async def give_reason(context, params):
    return ElicitResult(action="accept", content={"reason": "the audit"})


async def pay_twice(client, mode):
    assert client.protocol_version == REVISIONS[mode]
    denied = await client.call_tool("send_payment", invoice(9000))
    assert (denied.is_error, denied.content[0].text) == (True, REFUSAL)
    listed = await client.list_tools()
    assert listed.tools[0].output_schema
    assert (await client.call_tool("send_payment", invoice(5))).structured_content == {"paid": 5}
    assert (await client.call_tool("send_payment", invoice(9000))).is_error


async def use_the_rest(client):
    progress = []

    async def note(*step):
        progress.append(step[:2])

    read = await client.call_tool("get_invoice", {}, progress_callback=note)
    assert (read.content[0].text, progress) == ("Read for the audit.", [(1, 1)])
    assert (await client.read_resource("bank://hours")).contents[0].text == "9 to 5"
    assert (await client.get_prompt("greeting")).messages[0].content.text == "Good day."


def check_log(proxy):
    payments = [event for event in proxy.events() if event["tool"] == "send_payment"]
    assert [event["decision"] for event in payments] == ["deny", "allow", "deny"]
    assert all(e["description"] == "Pays." and e["parameters"]["required"] for e in payments)
    released = [event["call_id"] for event in proxy.events() if event["released"]]
    assert [event["call_id"] for event in proxy.events("result")] == released
    assert proxy.events("result")[-1]["result"] == "Read for the audit."
    assert not proxy.events("tool_changed")


@pytest.mark.parametrize("mode", REVISIONS)
def test_over_http(proxy, ledger, mode):
    async def main():
        async with over_http(proxy, "bank", mode=mode) as client:
            await pay_twice(client, mode)
        async with over_http(proxy, "open-bank", mode=mode, elicitation_callback=give_reason) as c:
            await use_the_rest(c)

    asyncio.run(main())
    assert ledger.read_text() == "5.0\n"
    check_log(proxy)


@pytest.mark.parametrize("mode", REVISIONS)
def test_a_clients_timeout_ends_a_hold(proxy, ledger, mode):
    async def main():
        async with over_http(proxy, "held-bank", mode=mode) as client:
            await client.list_tools()
            with pytest.raises(MCPError, match="imed out"):
                await client.call_tool("send_payment", invoice(5), read_timeout_seconds=0.3)
            approvals = await asyncio.to_thread(wait_for, lambda: proxy.events("approval"))
            # The SDK raises if it closes while the ended call's answer is still on its way.
            assert (await client.list_tools(cache_mode="bypass")).tools
            return approvals

    assert asyncio.run(main())[0]["approval"] == "unavailable"
    assert not (proxy.holds() or ledger.read_text())


def test_a_call_that_is_approved_after_its_answer_became_a_stream_returns(proxy, ledger):
    streams = []

    async def approve_once_streaming(response):
        is_stream = response.headers.get("Content-Type", "").startswith("text/event-stream")
        if is_stream and b"tools/call" in response.request.content:
            streams.append(response)
            for hold in proxy.holds() if len(streams) == len(REVISIONS) else ():
                proxy.settle(hold["id"], True)

    async def pay(mode):
        hooks = {"response": [approve_once_streaming]}
        async with over_http(proxy, "held-bank", hooks, mode=mode) as client:
            return (await client.call_tool("send_payment", invoice(5))).structured_content

    async def main():
        return await asyncio.gather(*map(pay, REVISIONS))

    assert asyncio.run(main()) == [{"paid": 5}] * 2
    assert len(proxy.events()) == len(proxy.events("result")) == 2


@pytest.mark.parametrize("mode", REVISIONS)
def test_on_stdio(tmp_path, mode):
    (tmp_path / "policy.json").write_text(
        '{"provider": "p", "granted_scopes": ["*"], "tool_scopes": {"send_payment": "a", '
        '"get_invoice": "a"}, "rules": [{"id": "payment-ceiling", "tool": "send_payment", '
        '"kind": "ceiling", "arg": "amount", "max": 5000}]}'
    )
    write_config(tmp_path, judges={"g": {"kind": "rule", "policy": "policy.json"}})
    words = ["mcp", "--gate", "g", "--agent", "clerk", "--", sys.executable, mcp_bank.__file__]
    gated = StdioServerParameters(command=COMMAND[0], args=words, cwd=tmp_path)

    async def main():
        async with Client(gated, mode=mode, elicitation_callback=give_reason) as client:
            await pay_twice(client, mode)
            await use_the_rest(client)

    asyncio.run(main())
    assert (tmp_path / "ledger.txt").read_text() == "5.0\n"
    check_log(log := Proxy(None, tmp_path / "runs", None, run="default"))
    assert log.events()[0]["identity"]["agent"] == "clerk"


def test_the_manuals_lines_for_stdio(tmp_path, monkeypatch, capfd):
    write_config(tmp_path, judges=JUDGES)
    shutil.copy(mcp_bank.__file__, tmp_path / "bank.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    exec(ON_STDIO, {})
    assert capfd.readouterr().out.endswith(f"True {REFUSAL}\n")
    assert (tmp_path / "ledger.txt").read_text() == "1250.0\n"


def test_the_manuals_lines_for_http(stack, ledger, monkeypatch, capsys):
    settings = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert str(parse_config(settings).mcp_servers["bank"].arm) == "enforce:payments"
    monkeypatch.setenv("VETOBENCH_TOKEN", CLIENT_TOKEN)
    exec(ON_HTTP.replace("http://127.0.0.1:8080", stack.url), {})
    assert capsys.readouterr().out.endswith(f"True {REFUSAL}\n")
    assert ledger.read_text() == "1250.0\n"
