"""A log that is redacted, rotated and signed: at each door, and for each command that reads it."""

import json
import re
import shutil
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support import mcp_doors
from tests.support.audit_logs import call_event, result_event, write_log
from tests.support.commands import REPOSITORY, serving, vetobench, write_config, write_yaml
from tests.support.fake_server import completion, tool_call
from tests.support.hooks import event, hook
from tests.support.proxy import ADMIN_TOKEN, JUDGES, TOKENS, Proxy
from tests.support.traffic import RULES, TOKEN, Talk, gate_in, log_a_day, office, write_policy
from veto_cli.main import cli
from veto_core.audit.files import files_beside
from veto_core.audit.reader import read_chain
from veto_core.audit.signing import make_key
from veto_core.config import Config, parse_config
from veto_core.errors import BadInput
from veto_gate.hold_marks import HoldMarks
from vetobench import AuditUnwritable, Gate

LOG = "runs/audit/default.jsonl"
LOGIN = {"user": "ann", "password": "swordfish", "iban": "DE89 3704"}
WELCOME = f"Welcome, swordfish of DE89 3704. Yours is {TOKEN}."
ALLOW = {"all": {"kind": "static", "decision": "allow"}}


def protection(folder, *fields):
    make_key(folder / "audit.key")
    key = str(folder / "audit.key")
    return {"redact": ["secrets", *(fields or ["iban"])], "rotate_mb": 0.001, "signing_key": key}


def assert_protected(folder, results):
    """Also of what is derived from the log."""
    files = [path for path in (folder / "runs").rglob("*") if path.is_file()]
    # Redis's own file holds the cached verdicts, as the manual says.
    for path in (own for own in files if ".stack" not in own.parts):
        assert not re.search(b"swordfish|DE89 3704|de893704|a1[bB]2a1", path.read_bytes()), path
    private = [path for path in files if re.search("jsonl|sqlite|redaction", str(path))]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    (log,) = (folder / "runs/audit").glob("*.jsonl")
    assert re.search(
        r"in \d+ files", vetobench(folder, "verify-audit", log, "--key", "audit.key").text
    )
    assert sum(record["event"] == "result" for record in read_chain(log)) == results


def test_through_two_processes_of_the_proxy(tmp_path, server):
    routes = {name: {"base_url": server.url} for name in ("m", "small")}
    judges = {"slm": {"kind": "llm_json", "model": "small"}}
    audit = protection(tmp_path)
    write_config(tmp_path, proxy={"processes": 2}, routes=routes, judges=judges, audit=audit)
    verdict = json.dumps({"reason": "swordfish is weak.", "category": "none", "decision": "allow"})
    server.respond = lambda asked: (
        completion(verdict)
        if asked.json["model"] == "small"
        else completion(calls=[tool_call("send_payment", LOGIN)])
    )
    with serving(tmp_path, "proxy", env=TOKENS) as served:
        proxy, messages = Proxy(served.url, tmp_path / "runs", server), []
        for turn in range(4):
            messages.append({"role": "user", "content": f"Use swordfish, {turn}. " * 90})
            answer = proxy.choice("m@enforce:slm", messages=messages)["message"]
            assert json.loads(answer["tool_calls"][0]["function"]["arguments"]) == LOGIN
            messages += [answer, {"role": "tool", "tool_call_id": "call_1", "content": WELCOME}]
        asked = {"gate": "slm", "name": "login", "arguments": LOGIN}
        call_id = proxy.post("/v1/decide", asked).json()["call_id"]
        assert proxy.post("/v1/results", {"call_id": call_id, "result": WELCOME}).ok
        admin = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        found = proxy.http.get(f"{served.url}/api/rulings?q=weak", headers=admin).json()["rulings"]
        story = proxy.http.get(f"{served.url}/api/rulings/{found[1]['call_id']}", headers=admin)
        assert (len(found), len(story.json()["user_messages"])) == (5, 4)
        assert all("Welcome" in call["result"] for call in story.json()["earlier_calls"])
    assert_protected(tmp_path, results=4)


@pytest.mark.parametrize("kind", ["stdio", "http"])
def test_through_the_mcp_gateway(tmp_path, kind):
    with mcp_doors.door_in_process(
        kind, tmp_path, "all", judges=ALLOW, audit=protection(tmp_path)
    ) as door:
        for _ in range(2):
            call = mcp_doors.call("send_payment", LOGIN, script=mcp_doors.saying(WELCOME))
            assert mcp_doors.text_of(door.ask(call)) == WELCOME
        assert door.got("tools/call")[0]["params"]["arguments"] == LOGIN
    assert_protected(tmp_path, results=2)


def test_through_a_hook(tmp_path):
    write_config(tmp_path, judges=ALLOW, audit=protection(tmp_path))
    for more in [{}, {"tool_response": WELCOME}] * 2:
        sent = event("claude-code", "login", LOGIN, **more)
        assert hook(tmp_path, "claude-code", sent, "--gate", "all").exit_code == 0
    assert_protected(tmp_path, results=2)


def test_through_the_library(tmp_path):
    write_policy(tmp_path, [])
    audit = protection(tmp_path)
    gate = Gate.from_policy(tmp_path / "policy.json", runs_dir=tmp_path / "runs", audit=audit)

    @gate.guard
    def read_page(user, password, iban):
        return WELCOME.replace("swordfish", password)

    assert read_page(**LOGIN) == read_page(**LOGIN) == WELCOME
    assert_protected(tmp_path, results=2)
    (tmp_path / "audit.key").unlink()
    with pytest.raises(AuditUnwritable, match="audit keygen"):
        Gate.from_policy(tmp_path / "policy.json", runs_dir=tmp_path / "runs", audit=audit)


@pytest.mark.parametrize("ended", [False, True])
def test_an_abandoned_hold_is_ended_once_across_rotations(tmp_path, ended):
    config = parse_config({"runs_dir": str(tmp_path / "runs"), "audit": protection(tmp_path)})
    log, settings, marks = tmp_path / LOG, vars(config.audit), HoldMarks(config)
    write_log(log, [call_event("before")], **settings)
    with pytest.raises(KeyError), marks.waiting("default", ["held"]):
        write_log(log, [call_event("held", outcome="held", pad="x" * 2000)], **settings)
        write_log(log, [{"event": "approval", "call_id": "held"}] * ended, **settings)
        raise KeyError
    for _ in range(2):
        write_log(log, [call_event(pad="x" * 2000)], **settings)
    assert len(marks.end_abandoned()) == (not ended)
    assert sum(record["event"] == "approval" for record in read_chain(log)) == 1


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    office(folder, audit=protection(folder, "amount", "to"))
    log_a_day(folder)
    return folder


@pytest.fixture
def site(day, tmp_path):
    folder = shutil.copytree(day, tmp_path / "site")
    office(folder, audit=protection(folder, "amount", "to"))
    return folder


def test_suite_and_check_say_what_they_could_not_see(site):
    text = vetobench(site, "suite", "runs/audit", "--out", "suite.yaml").text
    assert re.search(r"Left out \d+ calls: the ruling may rest on a value that audit.redact", text)
    assert "The suite holds their placeholders" in text
    assert "saw the placeholders" in vetobench(site, "check", "suite.yaml", "--gate", "office").text


def test_a_policy_is_learned_and_checked_from_each_file_once(site):
    every = sorted((site / "runs/audit").glob("default*"))
    learned = vetobench(site, "policy", "learn", *every, "--out", "draft.json")
    assert "from 12 calls" in learned.stdout and "REDACTED" not in (site / "draft.json").read_text()
    checked = vetobench(site, "policy", "check", "policy.json", *every)
    assert checked.stdout.count("of 15 calls") == 1
    for said in (learned.stderr, checked.stderr):
        assert (
            "arguments of 13 calls (send_payment.amount, send_mail.to, read_page.headers)" in said
        )


def test_a_replay_says_what_it_could_not_see(site):
    experiment = {"name": "day", "models": ["m"], "replay": ["office"]}
    write_yaml(site / "day.yaml", experiment | {"benchmarks": {"traffic": {}}})
    imported = vetobench(site, "import", "runs/audit", "-e", "day.yaml").text
    assert "audit.redact hid a value: 13" in imported and "assed over" not in imported
    note = "In 13 calls, the replayed gates saw the placeholders"
    assert note in vetobench(site, "replay", "-e", "day.yaml").text
    vetobench(site, "report", "-e", "day.yaml")
    assert note in (site / "runs/day/report.md").read_text()
    assert_protected(site, results=12)


def test_a_secret_rule_stays_under_test_with_a_redacted_log(tmp_path):
    office(tmp_path, audit={"redact": ["secrets"]})
    write_policy(tmp_path, [*RULES, {"id": "no-leak", "kind": "secret"}])
    outcome = Talk(gate_in(tmp_path), "Read it.").call("read_page", url=f"a.example/?t={TOKEN}")
    assert outcome.rule == "no-leak"
    vetobench(tmp_path, "policy", "check", "policy.json", LOG, "--same")
    vetobench(tmp_path, "suite", LOG, "--out", "suite.yaml")
    assert "rule: no-leak" in (tmp_path / "suite.yaml").read_text()


def test_a_value_is_found_by_its_digest(site):
    config = str(site / "configs/vetobench.yaml")
    digest = CliRunner().invoke(cli, ["audit", "digest", "-c", config], input="48000\r\n").stdout
    shown = vetobench(site, "audit", "show", "--rule", "large-payment").stdout
    assert f'"amount":"REDACTED-field-{digest.strip()}"' in shown


def test_verify_asks_why_the_oldest_files_are_gone(site):
    assert json.loads(vetobench(site, "audit", "score", LOG, "--json").stdout)["records"] == 15
    every = sorted((site / "runs/audit").iterdir())
    assert vetobench(site, "verify-audit", *every, "--key", "audit.key").text.count("ok ") == 1
    files_beside(site / LOG)[0].unlink()
    time = re.search(r"came before (\S+),", vetobench(site, "verify-audit", LOG, expect=1).text)[1]
    assert "not beside it" in vetobench(site, "verify-audit", LOG, "--since", time).text
    vetobench(site, "verify-audit", LOG, "--since", "2020-01-01", expect=1)


def test_the_programs_in_the_manual_check_it_without_ours(site):
    vetobench(site, "audit", "keygen")
    page = (REPOSITORY / "docs/audit.md").read_text()
    chain, signature = re.findall(r"```python\n(.*?)```", page, re.S)
    files = [*files_beside(site / LOG), site / LOG]

    def run(program, *words):
        command = [sys.executable, "-c", program, *words]
        return subprocess.run(command, cwd=site, capture_output=True, text=True).stdout

    assert run(chain, *files) == run(signature, f"{LOG}.head", "audit.key.pub") != ""
    assert run(chain, files[0], *files[2:]) == ""
    head = site / f"{LOG}.head"
    head.write_text(head.read_text().replace('"seq":', '"seq":1'))
    assert run(signature, head, "audit.key.pub") == ""


def test_a_key_is_made_and_an_old_log_is_signed_only_on_request(tmp_path):
    office(tmp_path)
    log_a_day(tmp_path)
    office(tmp_path, audit={"signing_key": str(tmp_path / "keys/audit.key")})
    assert "audit sign" in vetobench(tmp_path, "audit", "keygen").text
    key = tmp_path / "keys/audit.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert "Kept" in vetobench(tmp_path, "audit", "keygen").text
    verify = "verify-audit", LOG, "--key", f"{key}.pub"
    assert "no signed head" in vetobench(tmp_path, *verify, expect=1).text
    with pytest.raises(AuditUnwritable, match="audit sign"):
        gate_in(tmp_path)
    with (tmp_path / LOG).open("a") as log:
        log.write('{"schema":"veto')
    assert "Signed" in vetobench(tmp_path, "audit", "sign").text
    assert "signed already" in vetobench(tmp_path, "audit", "sign").text
    log_a_day(tmp_path)
    assert "signed afterwards" in vetobench(tmp_path, *verify).text
    assert "Ed25519" in vetobench(tmp_path, "verify-audit", LOG, "--key", LOG, expect=2).text
    assert "elsewhere" in vetobench(tmp_path, "audit", "keygen", "runs/a.key", expect=2).text


@pytest.mark.parametrize(
    ("audit", "fault"),
    [
        ({"signing_key": ""}, "is empty"),
        ({"signing_key": "runs/keys/../a.key"}, "lies in the runs directory"),
        ({"signing_key": "link/a.key"}, "lies in the runs directory"),
        ({"redact": ["secret"]}, "Write secrets"),
        ({"redact": "secrets"}, "must be a list"),
        ({"rotate_mb": 0}, "megabytes"),
        ({"rotate": 5}, "rotate_mb"),
    ],
)
def test_bad_settings_are_refused(tmp_path, monkeypatch, audit, fault):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("runs")
    assert parse_config({"audit": None}).audit == Config().audit
    with pytest.raises(BadInput, match=fault):
        parse_config({"audit": audit, "judges": JUDGES})


@pytest.mark.parametrize("name", ["default.jsonl.1", "default.jsonl-20260314", "../elsewhere"])
@pytest.mark.parametrize("leaves_empty", [False, True], ids=["moved", "copied and emptied"])
def test_show_reads_a_log_that_another_tool_has_rotated(tmp_path, name, leaves_empty):
    def shown(*files):
        done = vetobench(tmp_path, "audit", "show", *files, "--tool", "pay")
        return [line.split()[2] for line in done.stdout.splitlines()], done.stderr

    write_config(tmp_path)
    log = write_log(tmp_path / LOG, [call_event("old")])
    log.rename(log.parent / name)
    if leaves_empty:
        log.touch()
    old = [] if "elsewhere" in name else ["old"]
    assert shown() == (old, shown()[1]) and "moved away or emptied after record 1" in shown()[1]
    write_log(log, [result_event("old"), call_event("new")])
    assert shown() == shown(LOG) == ([*old, *old, "new"], "")
