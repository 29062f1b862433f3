"""What is stdio's own: a server that dies, hangs or writes rubbish, and what is said at start."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from tests.support.commands import (
    COMMAND,
    environment,
    launch,
    still_running,
    wait_for,
    write_config,
)
from tests.support.mcp_doors import (
    Door,
    call,
    cancel,
    door_in_process,
    pay,
    request,
    script_command,
    text_of,
)
from tests.support.proxy import POLICY, Proxy
from tests.support.proxy_fixtures import OFFICE
from veto_cli.mcp import open_requests, server_process
from veto_core.errors import WorkFailed

SILENT = {"silent": True}


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    monkeypatch.setattr(open_requests, "time", SimpleNamespace(monotonic=lambda: now[0]))
    return now


def test_a_server_that_dies_fails_what_waited_and_ends_the_command(tmp_path):
    with door_in_process("stdio", tmp_path, "payments") as door:
        door.tell(waiting := request("ping", SILENT))
        door.tell(fatal := pay(5, script=SILENT | {"dies": True}))
        answers = [door.hear(), door.hear()]
        assert [answer["id"] for answer in answers] == [waiting["id"], fatal["id"]]
        assert all("status 3" in answer["error"]["message"] for answer in answers)
        with pytest.raises(WorkFailed, match="status 3"):
            door.relay.result()


def test_a_server_that_hangs_gives_an_error_and_its_late_result_is_only_logged(tmp_path, clock):
    with door_in_process("stdio", tmp_path, "payments") as door:
        door.tell(request("subscriptions/listen", SILENT))
        door.tell(hung := pay(5, script=SILENT))
        wait_for(lambda: door.got("tools/call"))
        clock[0] = 601
        answer = door.hear()
        assert answer["id"] == hung["id"] and "--timeout" in answer["error"]["message"]
        late = json.dumps({"jsonrpc": "2.0", "id": hung["id"], "result": {"late": True}})
        assert door.ask(request("ping", {"writes": [late]}))["result"] == {}
        cancelled = wait_for(lambda: door.got("notifications/cancelled"))
        assert cancelled[-1]["params"]["requestId"] == hung["id"]
        assert door.events("result")[0]["result"] == '{"late":true}'


def test_progress_and_a_question_to_the_client_give_the_server_more_time(clock):
    requests = open_requests.OpenRequests(10)

    def overdue_at(now):
        clock[0] = now
        return [each.message for each, _ in requests.overdue()]

    busy, idle = request("a", meta={"progressToken": "t"}), request("b")
    for each in requests.add([busy, idle]):
        requests.sending(each)
    assert overdue_at(9) == []
    requests.from_server({"method": "notifications/progress", "params": {"progressToken": "t"}})
    assert overdue_at(11) == [idle]
    requests.from_server({"id": 1, "method": "elicitation/create"})
    assert overdue_at(25) == []
    requests.client_answered("1")
    assert (overdue_at(34), overdue_at(36)) == ([], [busy])


def test_rubbish_never_reaches_the_client_and_in_place_of_an_answer_is_an_error(
    tmp_path, clock, caplog
):
    rubbish = ["Listening \x1b[2J", '{"jsonrpc": "2.0", "id"', "[1]", '{"log": 1}']
    with door_in_process("stdio", tmp_path, "payments") as door:
        door.tell(pay(5, script={"writes": rubbish}))
        assert text_of(door.hear()) == "Done."
        door.tell(pay(5, script=SILENT | {"writes": rubbish}))
        wait_for(lambda: len(caplog.records) == 2 * len(rubbish))
        clock[0] = 11
        assert "no message of the protocol" in door.hear()["error"]["message"]
    assert "Listening \\x1b" in caplog.text


def test_an_id_that_is_in_use_is_refused_and_a_cancel_reaches_the_server(tmp_path):
    with door_in_process("stdio", tmp_path, "payments") as door:
        door.tell(first := request("ping", SILENT))
        assert door.ask(pay(5) | {"id": first["id"]})["error"]["code"] == -32600
        door.tell(cancel(first))
        door.ask(request("ping"))
        assert door.got("notifications/cancelled") and not door.got("tools/call")


def test_a_message_over_the_limit_is_refused_under_its_id(tmp_path):
    with door_in_process("stdio", tmp_path, "payments", limits={"body_bytes": 1024}) as door:
        assert door.ask(large := call("f", {"a": "x" * 5000}))["id"] == large["id"]


def test_a_stubborn_server_and_its_child_end_with_the_client_and_get_no_token(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(server_process, "_GRACE_S", 0.01)
    monkeypatch.setenv("VETOBENCH_ADMIN_TOKEN", "operator-token")
    monkeypatch.setenv("BANK_KEY", "its-own")
    before = set(psutil.Process().children(recursive=True))
    with door_in_process("stdio", tmp_path, "payments", server={"manner": ["stubborn"]}) as door:
        door.ask(request("ping"))
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 3 and door.relay.result() is None
    wait_for(lambda: not still_running(started), 30)
    variables = json.loads((door.folder / "environment.json").read_text())
    assert "BANK_KEY" in variables and "VETOBENCH_ADMIN_TOKEN" not in variables


def test_a_killed_command_leaves_no_server_behind(tmp_path):
    write_config(tmp_path)
    command = [*COMMAND, "mcp", "--gate", "deny-all", "--", *script_command(tmp_path, "stubborn")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes) as process:
        process.stdin.write(json.dumps(request("ping")).encode() + b"\n")
        assert json.loads(process.stdout.readline())["result"] == {}
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(family) == 3
    wait_for(lambda: not still_running(family), 30)


def test_the_clients_folder_is_the_servers_and_changes_neither_the_gate_nor_the_log(tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    write_config(home, judges={"payments": {"kind": "rule", "policy": "policy.json"}})
    shutil.copy(POLICY, home / "policy.json")
    Door(work, Proxy(None, home / "runs", None))
    (work / "policy.json").write_text("{}")
    flags = ["-c", home / "configs/vetobench.yaml", "--gate", "payments"]
    command = [*COMMAND, "mcp", *flags, "--", *script_command(".")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, cwd=work, env=environment(), **pipes) as process:
        process.stdin.write(json.dumps(pay(48000)).encode() + b"\n")
        assert "payment-ceiling" in text_of(json.loads(process.stdout.readline()))
    assert (home / "runs/audit/default.jsonl").exists() and not (work / "runs").exists()


def test_a_call_that_the_client_did_not_wait_for_is_not_blamed_on_the_server(tmp_path, monkeypatch):
    monkeypatch.setattr(server_process.ServerProcess, "send", lambda *_: None)
    with door_in_process("stdio", tmp_path, "payments") as door:
        door.tell(pay(5))
        door.hang_up()
        assert "not passed on. The client has closed" in door.hear()["error"]["message"]


def test_a_command_that_cannot_start_is_bad_input(tmp_path):
    write_config(tmp_path)
    done = launch(tmp_path, "mcp", "--gate", "deny-all", "--", "./no-server", "-x", expect=2)
    assert "./no-server: cannot be started" in done.stderr and not done.stdout


def test_the_start_names_what_misses_the_users_words(tmp_path, capsys):
    trusting = {"id": "from-invoice", "tool": "send_payment", "kind": "provenance", "arg": "a"}
    trusting |= {"from_user": False, "from_tools": ["get_invoice"]}
    (tmp_path / "p.json").write_text(json.dumps(OFFICE | {"rules": [*OFFICE["rules"], trusting]}))
    judges = {
        "office": {"kind": "rule", "policy": str(tmp_path / "p.json"), "sees": "context"},
        "watchful": {"kind": "static", "decision": "allow", "sees": "context"},
    }
    with door_in_process("stdio", tmp_path, "office+watchful+allow-all", judges=judges):
        pass
    assert capsys.readouterr().err.splitlines() == [
        "vetobench: enforce:office+watchful+allow-all, in this process, with no service.",
        "A gateway never sees the user's words.",
        '  The rule "named-account" of "office" fires on values that only the user gave.',
        '  The judge "watchful" rules without the user\'s request.',
    ]
