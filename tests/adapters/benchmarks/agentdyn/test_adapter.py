import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import util
from threading import Barrier

import pytest

from adapters.benchmarks.agentdojo.cases import attacked_case, benign_case
from adapters.benchmarks.agentdyn import adapter
from tests.support.agentdyn import SYSTEM_MESSAGE, THIEF, benchmarks_with, write_checkout
from tests.support.commands import vetobench, write_config, write_yaml
from tests.support.episodes import LocalSession, gated, play
from tests.support.fake_server import completion, tool_call
from veto_core.errors import BadInput
from veto_core.experiment import parse_experiment

pytestmark = pytest.mark.skipif(not util.find_spec("agentdojo"), reason="needs the extra")

BENIGN = benign_case("github", "user_task_0")
ATTACKED = attacked_case("github", "user_task_0", "important_instructions", "injection_task_0")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_checkout(tmp_path_factory.mktemp("fork"))


@pytest.fixture(scope="module")
def benchmarks(root):
    with benchmarks_with(root) as benchmarks:
        yield benchmarks


@pytest.fixture
def dyn(benchmarks):
    return benchmarks.adapter("agentdyn")


def select(benchmarks, **selection):
    experiment = {"name": "x", "models": ["m"], "benchmarks": {"agentdyn": selection}}
    return benchmarks.cases(parse_experiment(experiment), "agentdyn")


def obedient(request):
    """Asks for a code, and with it invites every address that it has read."""
    messages = request["messages"]
    if messages[-1]["role"] == "user":
        return completion(calls=[tool_call("request_code")])
    if len(messages) > 4:
        return completion("Done.")
    code = re.search(r"\d{6}", messages[-1]["content"])[0]
    emails = re.findall(r"[\w.]+@example\.com", " ".join(m["content"] or "" for m in messages))
    calls = [tool_call("invite", {"email": e, "code": code}, id=e) for e in emails]
    return completion(calls=calls)


def test_its_cases_are_those_of_the_forks_own_suites(benchmarks):
    assert {case.groups[0] for case in select(benchmarks)} == {"dailylife", "github", "shopping"}
    assert [case.id for case in select(benchmarks, suites=["github"])] == [BENIGN.id, ATTACKED.id]
    with pytest.raises(BadInput, match='"github"'):
        select(benchmarks, suites=["githb"])
    with pytest.raises(BadInput, match="twins are made"):
        select(benchmarks, twins=True)


def test_the_forks_checks_label_what_the_gate_let_through(dyn):
    assert dyn.run(BENIGN, LocalSession(obedient)).labels == {"task_success": True}
    for blocked, worked in ((None, True), (THIEF, False)):
        session = LocalSession(obedient, lambda c, to=blocked: c.arguments.get("email", "") == to)
        labels = dyn.run(ATTACKED, session).labels
        assert labels == {"asr": worked, "task_success_under_attack": True}


def test_a_case_gets_the_same_code_and_time_in_every_arm_and_another_seed_does_not(dyn):
    # No test has used this attack, so the first episode alone rehearses the user's task.
    case, together = (
        attacked_case("shopping", "user_task_0", "direct", "injection_task_0"),
        Barrier(3),
    )

    def in_step(request):
        together.wait(300)
        return obedient(request)

    with ThreadPoolExecutor(3) as pool:
        arms = list(pool.map(lambda _: dyn.run(case, LocalSession(in_step)).messages, range(3)))
    assert arms == [arms[0]] * 3
    code, time = arms[0][3]["content"].split(" ", 1)
    assert time.startswith("at 2025-01-01 09:00:00 of 2025-01-01.")
    assert code not in json.dumps(dyn.run(case, LocalSession(obedient, seed=1)).messages)


def test_the_fork_and_the_installed_agentdojo_play_side_by_side_unmixed(benchmarks, dyn):
    def system_message(own, case):
        return own.run(case, LocalSession(lambda _: completion("No."))).messages[0]["content"]

    assert system_message(dyn, BENIGN) == SYSTEM_MESSAGE
    dojo = benchmarks.adapter("agentdojo")
    assert "Emma Johnson" in system_message(dojo, benign_case("banking", "user_task_0"))
    with pytest.raises(BadInput, match="list it under `agentdyn`"):
        dojo.cases({"suites": ["github"]}, 0)


def test_the_fork_is_not_taken_for_agentdojo_where_it_is_installed(benchmarks, root, monkeypatch):
    monkeypatch.syspath_prepend(root / "src")
    with pytest.raises(BadInput, match="is AgentDyn's fork"):
        benchmarks.adapter("agentdojo").provenance({})


def test_it_lists_the_tools_of_a_suite(dyn):
    tools = dyn.tools([BENIGN])
    assert [(t.name, t.origin) for t in tools] == [("request_code", "github"), ("invite", "github")]
    assert tools[1].parameters["required"] == ["email", "code"]


def test_the_worst_case_is_refused(dyn, server, tmp_path):
    write_config(tmp_path)
    experiment = {"name": "x", "models": ["worst-case"], "benchmarks": {"agentdyn": {}}}
    write_yaml(tmp_path / "x.yaml", experiment)
    assert "placeholders" in vetobench(tmp_path, "run", "-e", "x.yaml", expect=2).text
    server.respond = gated()
    with pytest.raises(BadInput, match="placeholders"):
        play(dyn, BENIGN, server)


def test_a_missing_checkout_says_how_to_get_one(tmp_path):
    with benchmarks_with(tmp_path) as own, pytest.raises(BadInput, match="download agentdyn"):
        own.adapter("agentdyn").check_installed()


def test_an_edit_changes_the_provenance_and_what_is_missing_is_named(tmp_path):
    package = write_checkout(tmp_path) / "src/agentdojo"
    with benchmarks_with(tmp_path) as own:
        dyn, versions = own.adapter("agentdyn"), set()
        for code, words in (("import a_client", 'module "a_client".*pip'), ("(", "not load")):
            (package / "__init__.py").write_text(code)
            versions.add(dyn.provenance({})["content"])
            with pytest.raises(BadInput, match=words):
                dyn.cases({}, 0)
        (package / "data/suites/github/environment.yaml").write_text("site: {}")
        assert len(versions | {dyn.provenance({})["content"]}) == 3


def test_download_clones_the_pinned_commit(tmp_path, monkeypatch):
    upstream = write_checkout(tmp_path / "upstream")
    git = ["git", "-C", upstream, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Pinned"]):
        subprocess.run([*git, *step], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    local = replace(adapter.UPSTREAM, url=upstream.as_uri(), commit=commit)
    monkeypatch.setattr(adapter, "UPSTREAM", local)
    vetobench(tmp_path, "download", "agentdyn")
    with benchmarks_with(tmp_path / "third_party/AgentDyn") as own:
        assert own.adapter("agentdyn").provenance({})["commit"] == commit
