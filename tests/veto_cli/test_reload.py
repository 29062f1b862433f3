"""`vetobench reload` and SIGHUP, on the real stack."""

import hashlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import requests
import yaml

from tests.support.audit_logs import call_event, write_log
from tests.support.bank import PAY, Bank, pay_what_is_asked
from tests.support.commands import answers, serving, wait_for
from tests.support.fake_server import FakeServer, Reply, completion, tool_call
from tests.support.processes import background, family, kill, member
from tests.support.proxy import TOKENS, Proxy, chunk, fragment, sse
from tests.support.service import Client
from veto_cli.stack.running import find_proxy
from veto_core.audit.reader import read_chain
from veto_core.audit.signing import make_key
from veto_core.config import parse_config
from veto_core.snapshot import Snapshot, SnapshotFile

JUDGES = {
    "cap": {"kind": "rule", "policy": "policy.json"},
    "slm": {"kind": "llm_json", "model": "judge", "prompt": "prompt.txt"},
    "person": {"kind": "static", "decision": "escalate", "escalate": "hold"},
}
KEYS = {"BILLING_TOKEN": "billing-key"}
new_amount = count(1).__next__


def policy(most):
    rule = {"id": "cap", "kind": "ceiling", "tool": "pay", "arg": "amount", "max": most}
    scopes = {"granted_scopes": ["*"], "tool_scopes": {"pay": "pay"}}
    return json.dumps({"provider": "bank", **scopes, "rules": [rule]})


def version_of(most):
    return hashlib.sha256(policy(most).encode()).hexdigest()


def write_files(bank, most=100, **settings):
    """The prompt names the policy's ceiling, and the judge gives its prompt as its reason."""
    bank.configure(**{"judges": JUDGES, "proxy": {"processes": 2}} | settings)
    (bank.folder / "policy.json").write_text(policy(most))
    (bank.folder / "prompt.txt").write_text(f"Prompt {most}.")


def quote_the_prompt(request):
    reason = request["messages"][0]["content"].split(".")[0]
    return completion(json.dumps({"reason": reason, "category": "none", "decision": "allow"}))


def reload(bank, expect=0):
    return bank.command("reload", expect=expect).text


def decide(bank, gate, amount=None):
    """The call's line. Without an amount, one that no judge has seen and every policy allows."""
    arguments = {"amount": amount or 1 / new_amount()}
    answer = bank.client.post("/v1/decide", {"gate": gate, "name": "pay", "arguments": arguments})
    assert answer.ok, answer.text
    return next(x for x in bank.client.events() if x["call_id"] == answer.json()["call_id"])


def reloads(bank):
    log = bank.folder / "runs/audit/default.jsonl"
    return [x for x in read_chain(log) if x["event"] == "reload"] if log.is_file() else []


def served_by(proxy, bank):
    bank.proxy, bank.client = proxy, Proxy(proxy.url, bank.folder / "runs", bank.server)
    bank.judge = quote_the_prompt
    return bank


@pytest.fixture(scope="module")
def whole_stack(tmp_path_factory):
    with FakeServer() as server:
        bank = Bank(server, tmp_path_factory.mktemp("reload"))
        # With no judge that needs a queue, so that the first reload has to start a worker.
        write_files(bank, judges={"cap": JUDGES["cap"]})
        with serving(bank.folder, "proxy", env=TOKENS | KEYS) as bank.proxy:
            yield bank


@pytest.fixture
def bank(whole_stack):
    whole_stack.behave()
    write_files(whole_stack)
    reload(whole_stack)
    return served_by(whole_stack.proxy, whole_stack)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


def test_a_snapshot_is_in_force_only_once_its_block_has_ended_well():
    first, second = (Snapshot("c.yaml", {"c.yaml": text}) for text in (b"1\n", b"2\n"))
    with first.descriptor() as descriptor:
        writer, reader = SnapshotFile(descriptor), SnapshotFile(descriptor)
        with pytest.raises(KeyError), writer.adding(Snapshot("c.yaml", {"c.yaml": b"long" * 9})):
            raise KeyError
        with writer.adding(second):
            assert reader.latest() == first
        assert reader.latest() == SnapshotFile(descriptor).latest() == second
        assert (reader.find(first.digest), reader.find("other")) == (first, None)


def test_every_process_takes_the_files_and_so_does_one_that_is_restarted(bank):
    assert decide(bank, "cap", 500)["decision"] == "deny"
    assert [decide(bank, "slm", 7)["verdicts"][0]["cached"] for _ in range(2)][1]
    write_files(bank, 1000)
    assert "changed: policy.json, prompt.txt." in reload(bank)
    line = reloads(bank)[-1]
    assert (line["asked_by"], line["files"]["policy.json"]) == (
        "vetobench reload",
        version_of(1000),
    )
    assert (
        'reload  ["policy.json","prompt.txt"]'
        in bank.command("audit", "show", "--run", "default").text
    )
    assert {decide(bank, "cap", 500)["decision"] for _ in range(8)} == {"allow"}
    (verdict,) = decide(bank, "slm", 7)["verdicts"]
    assert (verdict["reason"], verdict["cached"]) == ("Prompt 1000", False)

    write_files(bank, 5)
    web = [p for p in family(bank.proxy.process) if "veto_web" in p.cmdline()]
    for process in (*web, member(bank.proxy.process, "judge.judge")):
        kill(process)
    line = decide(bank, "cap+slm", 501)
    assert (line["decision"], line["verdicts"][1]["reason"]) == ("allow", "Prompt 1000")


def test_under_load_no_request_fails_and_none_is_ruled_by_a_mix(bank, pool):
    stop = threading.Event()

    def ask():
        while not stop.is_set():
            asked = {"gate": "cap+slm", "name": "pay", "arguments": {"amount": 1 / new_amount()}}
            assert bank.client.post("/v1/decide", asked).json()["decision"] == "allow"

    def versions():
        lines = bank.client.events()
        return {(x["verdicts"][0]["policy_version"], x["verdicts"][1]["reason"]) for x in lines}

    clients = [pool.submit(ask) for _ in range(3)]
    try:
        for most in (201, 202, 203):
            write_files(bank, most)
            bank.proxy.process.send_signal(signal.SIGHUP)
            wait_for(lambda most=most: (version_of(most), f"Prompt {most}") in versions())
    finally:
        stop.set()
    assert [client.result() for client in clients] == [None] * 3
    assert versions() <= {(version_of(n), f"Prompt {n}") for n in (100, 201, 202, 203)}
    assert reloads(bank)[-1]["asked_by"] == "SIGHUP"


def test_a_stream_and_a_hold_end_under_the_settings_that_they_began_with(bank, pool):
    go_on = threading.Event()

    def slowly():
        yield from sse(chunk({"content": "Paying."}), done=False)
        go_on.wait(120)
        yield from sse(fragment(tool_call("pay", {"amount": 51})), chunk(finish="tool_calls"))

    bank.agent = lambda request: Reply(slowly())
    bank.server.received.clear()
    stream = pool.submit(bank.client.chat, "agent@enforce:cap+slm", stream=True, tools=[PAY])
    held = pool.submit(decide, bank, "person")
    (hold,) = wait_for(lambda: bank.asked("agent") and bank.client.holds())
    write_files(bank, 5, judges={"cap": JUDGES["cap"]})
    reload(bank)
    kill(member(bank.proxy.process, "judge.judge"))
    go_on.set()
    assert bank.client.settle(hold["id"], True).ok and held.result()
    assert bank.client.events("approval")[0]["released"]
    assert "51" in stream.result().text
    assert bank.client.events()[-1]["verdicts"][1]["reason"] == "Prompt 100"


def test_a_new_judge_gets_its_queue_and_a_moved_one_its_new_server(bank, server):
    server.respond = lambda request: quote_the_prompt(request.json)
    routes = {name: {"base_url": f"{server.url}/v1"} for name in ("judge", "other")}
    write_files(bank, routes=routes, judges=JUDGES | {"new": JUDGES["slm"] | {"model": "other"}})
    reload(bank)
    write_files(bank)
    assert answers(f"{bank.proxy.url}/readyz")
    assert decide(bank, "slm+new")["decision"] == "allow"
    assert [post.json["model"] for post in server.posts] == ["judge", "other"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"judges": {"cap": {"kind": "rule", "policy": "prompt.txt"}}}, "prompt.txt: line 1"),
        ({"fail_polcy": "open"}, 'Did you mean "fail_policy"?'),
        ({"force_arm": "enforce:nobody"}, 'no judge is named "nobody"'),
        ({"proxy": {"processes": 3}}, "proxy.processes: cannot change"),
        ({"redis_url": "unix:///nowhere.sock"}, "redis_url: cannot change"),
        ({"runs_dir": "elsewhere"}, "runs_dir.*cannot change"),
        ({"agents": {"new": {"token_env": "NEW_TOKEN", "arm": "baseline"}}}, "has no NEW_TOKEN"),
    ],
)
def test_what_cannot_be_taken_changes_nothing(whole_stack, settings, said):
    bank = served_by(whole_stack.proxy, whole_stack)
    before = (reloads(bank), decide(bank, "cap")["policy_version"])
    write_files(bank, 12345, **settings)
    told = reload(bank, expect=2)
    assert all(part in told for part in said.split(".*"))
    refusals = bank.proxy.log.read_text().count("Nothing was reloaded")
    bank.proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: bank.proxy.log.read_text().count("Nothing was reloaded") > refusals)
    assert (reloads(bank), decide(bank, "cap")["policy_version"]) == before


def test_without_its_line_in_the_chain_there_is_no_reload(bank):
    log = bank.folder / "runs/audit/default.jsonl"
    aside = log.rename(log.with_name("aside"))
    log.mkdir()
    write_files(bank, 1000)
    try:
        assert "Cannot write the audit log" in reload(bank, expect=1)
    finally:
        log.rmdir()
        aside.rename(log)
    assert decide(bank, "cap", 500)["decision"] == "deny"


def test_no_reload_leaves_an_agent_with_a_log_that_refuses_its_calls(bank):
    agents = {"billing": {"token_env": "BILLING_TOKEN", "arm": "enforce:cap", "run": "billing"}}
    make_key(key := bank.folder / "audit.key")
    write_log(bank.folder / "runs/audit/signed.jsonl", [call_event()], signing_key=key)
    write_log(bank.folder / "runs/audit/billing.jsonl", [call_event()])
    write_files(bank, agents={"billing": agents["billing"] | {"run": "signed"}})
    assert "signed.jsonl: it is signed" in reload(bank, expect=1)
    write_files(bank, agents=agents)
    reload(bank)
    write_files(bank, agents=agents, audit={"signing_key": str(key)})
    assert "billing.jsonl: it has no signed head" in reload(bank, expect=1)


def test_an_agents_key_works_from_one_reload_to_the_next(bank):
    def status():
        headers = {"Authorization": f"Bearer {KEYS['BILLING_TOKEN']}"}
        return requests.get(f"{bank.proxy.url}/v1/models", headers=headers).status_code

    write_files(bank, agents={"billing": {"token_env": "BILLING_TOKEN", "arm": "enforce:cap"}})
    assert (status(), bool(reload(bank)), status()) == (401, True, 200)
    write_files(bank)
    assert (bool(reload(bank)), status()) == (True, 401)


def test_a_running_experiment_ends_with_the_settings_that_it_began_with(bank):
    bank.write_cases([10, 500, 600])
    go_on, api = threading.Event(), Client(bank.proxy.url, TOKENS["VETOBENCH_ADMIN_TOKEN"])
    bank.agent = lambda request: go_on.wait(120) and pay_what_is_asked(request)
    bank.server.received.clear()
    planned = {"name": "long", "models": ["agent"], "benchmarks": {"cases": {}}, "concurrency": 1}
    assert api.submit(planned | {"judges": ["slm+cap"]}).status_code == 202
    wait_for(lambda: bank.asked("agent"))
    write_files(bank, 1000)
    reload(bank)
    for process in [p for p in family(bank.proxy.process) if "veto_web" in p.cmdline()][1:]:
        kill(process)
    assert decide(bank, "cap", 500)["decision"] == "allow"
    go_on.set()
    status = api.ended("long")
    assert (status["state"], status["done"], status["message"]) == ("done", 6, None)
    lines = [x for x in read_chain(bank.folder / "runs/audit/long.jsonl") if x.get("verdicts")]
    ruled = {(x["verdicts"][0]["reason"], x["verdicts"][1]["policy_version"]) for x in lines}
    assert ruled == {("Prompt 100", version_of(100))}


def test_workers_that_were_started_apart_take_part_or_stop_the_reload(server, tmp_path):
    far, bank = Bank(server, tmp_path / "far"), Bank(server, tmp_path / "main")
    for site in (bank, far):
        write_files(site, proxy={})

    def add_judge(model):
        write_files(bank, 300, proxy={}, judges=JUDGES | {"new": JUDGES["slm"] | {"model": "new"}})
        path = bank.folder / "configs/vetobench.yaml"
        config = yaml.safe_load(path.read_text())
        config["routes"]["new"] = {"base_url": f"{server.url}/v1", "model": model}
        path.write_text(yaml.safe_dump(config))

    with serving(bank.folder, "proxy", "--no-workers", ready="/healthz") as proxy:
        served_by(proxy, bank)
        add_judge("judge")
        wait_for(lambda: "Ctrl-C" in proxy.log.read_text())
        assert "vetobench worker --queues judge.new" in reload(bank, expect=1)
        source = str(bank.folder / "configs/vetobench.yaml")
        config = parse_config({"runs_dir": str(bank.folder / "runs")}, source)
        env = {"VETOBENCH_REDIS_URL": find_proxy(config).redis_url, "MODEL": "another"}
        with background(far.folder, "worker", "--queues", "judges", env=env):
            wait_for(lambda: answers(f"{proxy.url}/readyz"))
            add_judge("${MODEL:-judge}")
            assert 'other settings for the judge "new"' in reload(bank, expect=1)
            assert decide(bank, "slm")["verdicts"][0]["reason"] == "Prompt 100"
            add_judge("judge")
            reload(bank)
            assert [v["reason"] for v in decide(bank, "slm+new")["verdicts"]] == ["Prompt 300"] * 2
            far.command("worker", "--queues", "judges", "--check", env=env)
