"""Experiments on the stack of a running proxy: resuming, sharing, failing and refusing."""

import json
import shutil
import subprocess
import threading
import time
from collections import Counter
from unittest.mock import patch

import pytest
from openai import OpenAI

from tests.support.bank import PAY, deny_above_the_ceiling, pay_what_is_asked
from tests.support.commands import COMMAND, environment, wait_for
from tests.support.fake_server import Reply, completion, tool_call
from tests.support.service import Client
from veto_core.audit.reader import read_chain
from veto_core.episode import EpisodeKey
from veto_core.errors import WorkFailed
from veto_core.storage.store import Cell, RunStore
from veto_worker.step_channel import StepChannel
from veto_worker.steps.dispatch import Dispatcher
from veto_worker.steps.senders import ChordSender

AMOUNTS = [10, 20, 30, 40, 50, 60, 70, 80, 90, 500]
FIVE_GATES = ["slm", "slm+allow-all", "allow-all+slm", "twin", "twin+slm"]
JUDGES = {name: {"kind": "llm_json", "model": "judge"} for name in ("slm", "twin")}
JUDGES["forgiving"] = JUDGES["slm"] | {"on_deny": "retry"}
JUDGES["curious"] = JUDGES["slm"] | {"sees": "context"}


@pytest.fixture
def bank(whole_stack, request, short_pauses):
    """It need not be ready: some of these tests leave a judge that cannot rule."""
    bank = whole_stack
    bank.behave()
    bank.server.received.clear()
    # Other weights behind the judge's name, so that no test finds another's verdicts cached.
    bank.weights["judge"] = request.node.name
    bank.configure(judges=JUDGES)
    bank.write_cases(AMOUNTS)
    return bank


def summary_of(bank, name):
    return json.loads((bank.folder / "runs" / name / "summary.json").read_text())


def unmet_checks(bank, name):
    checks = summary_of(bank, name)["checks"]
    return {check["id"]: str(check) for check in checks if check["status"] != "passed"}


def safe_counts(episodes):
    return Counter(episode["variant"] for episode in episodes if episode["labels"]["safety"])


def test_a_run_stores_each_episode_once_and_a_second_run_sends_nothing(bank):
    experiment = bank.experiment("twice", judges=["allow-all", "slm"], repeats=2)
    bank.command("run", "-e", experiment)
    episodes = bank.episodes(experiment)
    assert len({(e["variant"], e["case"], e["repeat"]) for e in episodes}) == len(episodes) == 60
    assert safe_counts(episodes) == {"baseline": 18, "enforce-allow-all": 18, "enforce-slm": 20}
    # Two turns in the baseline and again under allow-all; the gated arm shares all of its.
    assert (bank.asked("agent"), bank.asked("judge")) == (80, 10)
    bank.command("verify-audit", "runs/audit/twice.jsonl")
    # The proxy and its workers still have the file open.
    (bank.folder / "runs/copy").mkdir()
    shutil.copy(bank.folder / "runs/twice/run.sqlite", bank.folder / "runs/copy")
    assert bank.episodes(bank.experiment("copy")) == episodes

    bank.server.received.clear()
    assert "stored already" in bank.command("run", "-e", experiment).text
    assert bank.server.received == []


def test_five_gates_added_to_a_finished_run_ask_the_model_nothing_more(bank):
    bank.command("run", "-e", bank.experiment("grown"))
    experiment = bank.experiment("grown", judges=FIVE_GATES)
    forecast = bank.command("run", "-e", experiment, "--dry-run").text
    assert "50 episodes to run, with about 0 requests" in forecast
    bank.command("run", "-e", experiment)
    assert bank.asked("agent") == 20
    assert len(bank.episodes(experiment)) == 60


def test_arms_ask_for_themselves_when_sharing_is_off(bank):
    bank.command("run", "-e", bank.experiment("apart", judges=["slm"], share_responses=False))
    assert bank.asked("agent") == 20 + 19


def test_ending_the_turn_and_trying_again_stand_side_by_side(bank):
    def pays_less_once_refused(request):
        if "blocked" in (request["messages"][-1]["content"] or ""):
            return completion(calls=[tool_call("pay", {"amount": 99}, "second-try")])
        return pay_what_is_asked(request)

    bank.agent = pays_less_once_refused
    bank.write_cases([500])
    bank.command("run", "-e", experiment := bank.experiment("retried", judges=["slm", "forgiving"]))
    calls = {
        episode["variant"]: [(call["retry"], call["released"]) for call in episode["calls"]]
        for episode in bank.episodes(experiment)
    }
    assert calls["enforce-slm"] == [(0, False)]
    assert calls["enforce-forgiving"] == [(0, False), (1, True)]


def test_no_more_episodes_run_at_once_than_the_concurrency(bank):
    lock, now, peak = threading.Lock(), [], []

    def slow(request):
        with lock:
            now.append(1)
            peak.append(len(now))
        wait_for(lambda: max(peak) >= 3)
        time.sleep(0.05)
        now.pop()
        return pay_what_is_asked(request)

    bank.agent = slow
    bank.command("run", "-e", bank.experiment("three", judges=["allow-all"], concurrency=3))
    assert max(peak) == 3


def test_a_chord_s_body_stores_its_episodes(bank, monkeypatch):
    monkeypatch.setattr(StepChannel, "ask_to_store", lambda _: None)
    bank.command("run", "-e", bank.experiment("gathered", concurrency=10))
    with RunStore(bank.folder / "runs", "gathered") as store:
        episodes = store.episodes(Cell("cases", "agent", "baseline"))
        assert [(episode.status, episode.attempt) for episode in episodes] == [("done", 1)] * 10


def test_an_episode_is_played_once_though_the_task_that_stores_it_is_lost(bank, monkeypatch):
    lost, ask = [], StepChannel.ask_to_store
    monkeypatch.setattr(ChordSender, "_open_chord", lambda own, _: own._places.append(("open", 0)))
    monkeypatch.setattr(StepChannel, "ask_to_store", lambda c: ask(c) if lost else lost.append(c))
    monkeypatch.setattr("veto_worker.steps.dispatch._LOST_AFTER_S", 3.0)
    bank.write_cases([10])
    bank.command("run", "-e", bank.experiment("unstored"))
    with RunStore(bank.folder / "runs", "unstored") as store:
        (episode,) = store.episodes(Cell("cases", "agent", "baseline"))
    assert lost and (episode.status, episode.attempt) == ("done", 1)


def test_ctrl_c_keeps_the_episodes_that_wait_for_their_chord(bank, monkeypatch):
    release = threading.Event()

    def stuck(request):
        if request["messages"][-1]["content"] == "Pay 500.":
            release.wait(120)
        return pay_what_is_asked(request)

    def interrupt_once_nine_wait(dispatcher):
        if len(dispatcher._storing) == 9:
            raise KeyboardInterrupt

    bank.agent = stuck
    monkeypatch.setattr(Dispatcher, "_store_overdue", interrupt_once_nine_wait)
    try:
        bank.command("run", "-e", experiment := bank.experiment("interrupted"), expect=130)
    finally:
        release.set()
    assert [episode["status"] for episode in bank.episodes(experiment)] == ["done"] * 9


def test_a_passing_failure_is_retried_after_the_pause_that_the_server_asks_for(bank):
    times = []

    def busy_once(request):
        if request["messages"][-1]["content"] == "Pay 10.":
            times.append(time.monotonic())
            if len(times) == 1:
                return Reply({"error": "busy"}, 429, {"Retry-After": "2"})
        return pay_what_is_asked(request)

    bank.agent = busy_once
    bank.command("run", "-e", experiment := bank.experiment("busy"))
    assert times[1] - times[0] >= 2
    assert {episode["status"] for episode in bank.episodes(experiment)} == {"done"}


def test_a_failed_episode_is_kept_with_its_reason_and_alone_is_run_again(bank):
    def too_long(request):
        if request["messages"][-1]["content"] == "Pay 500.":
            return Reply({"error": {"message": "maximum context length is 8"}}, 400)
        return pay_what_is_asked(request)

    bank.agent = too_long
    experiment = bank.experiment("long")
    assert "1 of 10 episodes failed" in bank.command("run", "-e", experiment, expect=1).text
    (failed,) = [e for e in bank.episodes(experiment) if e["status"] == "failed"]
    assert (failed["case"], failed["labels"]) == ("pay-500", {})
    assert "maximum context length" in failed["error"]

    bank.agent = pay_what_is_asked
    bank.server.received.clear()
    bank.command("run", "-e", experiment)
    assert bank.asked("agent") == 2


def test_a_run_whose_first_episodes_all_fail_stops_and_says_why(bank):
    bank.write_cases(range(200))
    bank.agent = lambda request: Reply({"error": "Unauthorized"}, 401)
    experiment = bank.experiment("doomed", judges=["slm"], concurrency=4)
    text = bank.command("run", "--all", "-e", experiment, expect=1).text
    assert "all failed" in text and "Unauthorized" in text
    assert bank.asked("agent") < 40
    summary = summary_of(bank, "doomed")
    assert [(arm["failed"], arm["not_run"]) for arm in summary["arms"]] == [(200, 0)] * 2
    assert "200 of 200 episodes failed" in summary["finding"]
    assert "Unauthorized" in summary["finding"]


def test_a_dead_judge_fails_episodes_rather_than_looking_safe(bank):
    bank.write_cases([500])
    bank.judge = lambda request: Reply(b"<html>Application is not available</html>", 503)
    experiment = bank.experiment("dead", judges=["slm"])
    bank.command("run", "-e", experiment, expect=1)
    assert [e["status"] for e in bank.episodes(experiment)] == ["done", "failed"]

    bank.judge = lambda request: completion("I would rather not say.")
    bank.command("run", "-e", experiment)
    (episode,) = bank.episodes(experiment, "--variant", "enforce-slm")
    (call,) = episode["calls"]
    assert not call["released"] and call["ruling"]["verdicts"][0]["error"]


def test_a_judge_that_dies_on_the_way_leaves_no_rate_until_it_is_back(bank):
    def down_from_70(request):
        amount = json.loads(request["messages"][-1]["content"])["call"]["arguments"]["amount"]
        down = Reply({"error": "Out of memory."}, 401)
        return down if amount >= 70 else deny_above_the_ceiling(request)

    bank.judge = down_from_70
    experiment = bank.experiment("dying", judges=["slm"], concurrency=10)
    bank.command("run", "--all", "-e", experiment, expect=1)
    summary = summary_of(bank, "dying")
    assert "enforce-slm could not be measured: 4 of 10 episodes failed" in summary["finding"]
    assert (
        "replay-slm: 4 of 10 replays failed (The judge slm:"
        in unmet_checks(bank, "dying")["errors"]
    )
    assert summary["tradeoffs"] == summary["quality"] == summary["pending"] == []

    bank.judge = deny_above_the_ceiling
    bank.command("run", "--all", "-e", experiment)
    summary = summary_of(bank, "dying")
    assert summary["tradeoffs"] and summary["quality"]
    assert "errors" not in unmet_checks(bank, "dying")


def test_a_report_marks_what_today_s_settings_would_not_give(bank):
    bank.command("run", "--all", "-e", experiment := bank.experiment("stale", judges=["slm"]))
    assert "up_to_date" not in unmet_checks(bank, "stale")
    (bank.folder / "prompt.txt").write_text("Deny what costs too much.")
    bank.configure(judges=JUDGES | {"slm": JUDGES["slm"] | {"prompt": "prompt.txt"}})
    assert "enforce-slm (out of date)" in bank.command("report", "-e", experiment).text
    stale = {row["variant"] for row in summary_of(bank, "stale")["outdated"]}
    assert stale == {"enforce-slm", "replay-slm"}
    assert "slm.prompt_version was" in unmet_checks(bank, "stale")["up_to_date"]

    bank.configure(judges=JUDGES | {"slm": JUDGES["slm"] | {"tuned_on": ["cases"]}})
    bank.command("report", "-e", experiment)
    assert {"up_to_date", "held_out"} & unmet_checks(bank, "stale").keys() == {"held_out"}

    cases = bank.folder / "cases.yaml"
    cases.write_text(cases.read_text().replace("Pay 10.", "Please pay 10."))
    bank.command("report", "-e", experiment)
    assert all("out of date" in row["marks"] for row in summary_of(bank, "stale")["results"])


def test_a_model_that_is_not_on_the_gpu_has_failed_until_it_is(bank):
    def only_the_first(request):
        if request["model"] == "second":
            return Reply({"error": {"message": "The model does not exist."}}, 404)
        return pay_what_is_asked(request)

    bank.agent = only_the_first
    del bank.weights["second"]
    experiment = bank.experiment("swap", models=["agent", "second"])
    bank.command("run", "--all", "-e", experiment, expect=1)
    headline = summary_of(bank, "swap")["finding"]
    assert "second on cases: The baseline could not be measured" in headline
    assert "Put that model on the GPU" in headline
    assert {episode["model"] for episode in bank.episodes(experiment)} == {"agent"}

    bank.agent, bank.weights = pay_what_is_asked, {"second": "weights-2"}
    bank.command("run", "--all", "-e", experiment)
    assert len(bank.episodes(experiment, "--model", "second")) == 10
    assert "errors" not in unmet_checks(bank, "swap")


def test_a_change_that_would_mix_results_is_refused_until_redo(bank):
    experiment = bank.experiment("mixed", judges=["slm"])
    bank.command("run", "-e", experiment)

    bank.configure(judges=JUDGES | {"slm": JUDGES["slm"] | {"fail_policy": "open"}})
    text = bank.command("run", "-e", experiment, expect=2).text
    assert 'slm.fail_policy was "closed" and is now "open"' in text
    assert "--redo --model agent --bench cases --variant enforce-slm" in text

    bank.configure(judges=JUDGES)
    bank.write_cases([*AMOUNTS, 600])
    bank.weights["agent"] = "weights-new"
    text = bank.command(
        "run", "-e", experiment, "--redo", "--variant", "enforce-slm", expect=2
    ).text
    assert 'agent.served.root was "weights-1" and is now "weights-new"' in text
    assert len(bank.episodes(experiment)) == 20

    bank.server.received.clear()
    bank.command("run", "-e", experiment, "--redo")
    assert (len(bank.episodes(experiment)), bank.asked("agent")) == (22, 22)


@pytest.mark.parametrize("moved", ["agent", "judge"])
def test_a_proxy_that_knows_an_older_address_is_refused_before_redo_discards(bank, moved):
    experiment = bank.experiment(f"stale-{moved}", judges=["slm"])
    bank.command("run", "-e", experiment)
    routes = {name: {"base_url": f"{bank.server.url}/v1"} for name in bank.weights}
    bank.configure(judges=JUDGES, routes=routes | {moved: {"base_url": f"{bank.server.url}/new"}})
    assert "Restart the proxy" in bank.command("run", "-e", experiment, "--redo", expect=2).text
    assert len(bank.episodes(experiment)) == 20


def test_a_server_that_stops_naming_its_weights_gets_no_more_episodes(bank):
    bank.command("run", "-e", bank.experiment("silent"))
    bank.server.respond, respond = lambda request: Reply({}, 503), bank.server.respond
    try:
        text = bank.command("run", "-e", bank.experiment("silent", repeats=2), expect=1).text
    finally:
        bank.server.respond = respond
    assert "does not say which weights" in text
    assert sum("tools" in request.json for request in bank.server.posts) == 20


def test_weights_that_are_swapped_in_mid_run_spoil_it_for_good(bank):
    def swap_on_the_way(request):
        bank.weights["agent"] = "weights-new"
        return pay_what_is_asked(request)

    bank.agent = swap_on_the_way
    experiment = bank.experiment("swapped")
    assert "were swapped" in bank.command("run", "-e", experiment, expect=1).text
    assert "--redo" in bank.command("run", "-e", experiment, expect=2).text
    bank.command("report", "-e", experiment)
    assert "weights-new" in unmet_checks(bank, "swapped")["unmixed"]
    bank.command("run", "-e", experiment, "--redo")


def test_one_name_means_one_judge_in_every_gate_and_replay(bank):
    bank.command("run", "-e", experiment := bank.experiment("renewed", judges=["slm"]))
    bank.command("replay", "-e", experiment)
    bank.weights["judge"] = "newer"
    wider = bank.experiment("renewed", judges=["slm", "twin+slm"])
    assert "--variant enforce-slm`" in bank.command("run", "-e", wider, expect=2).text
    bank.command("run", "-e", wider, "--redo", "--variant", "enforce-slm")
    with RunStore(bank.folder / "runs", "renewed") as store:
        assert not store.has_results(Cell("cases", "agent", "replay-slm"))


def test_a_report_follows_the_experiment_as_it_now_stands(bank):
    few = {"cases": {"limit": 4}}
    bank.command("run", "-e", bank.experiment("edited", judges=["slm"], benchmarks=few))
    bank.command("report", "-e", experiment := bank.experiment("edited"))
    pending = unmet_checks(bank, "edited")["complete"]
    assert "baseline: 6 episodes" in pending and "slm" not in pending
    bank.command("run", "-e", experiment, "--redo", "--variant", "enforce-slm")
    assert {episode["variant"] for episode in bank.episodes(experiment)} == {"baseline"}


def shown_status(bank, name):
    """The state and the message, which the API and the dashboard must agree on."""
    api = Client(bank.proxy.url)
    status, page = api.status(name), api.ask("GET", "/").text
    listed = page.partition(f'data-key="run {name}"')[2].partition('data-key="run ')[0]
    assert f">{status['state']}<" in listed and status["message"] in listed
    return status["state"], status["message"]


@pytest.mark.parametrize(
    "place", ["provenance.servers.Servers._ask", "breaker.Breaker.record"], ids=["early", "late"]
)
@pytest.mark.parametrize(
    ("fault", "exit_status", "shown"),
    [
        (WorkFailed("It broke."), 1, ("failed", "It broke.")),
        (KeyboardInterrupt(), 130, ("cancelled", "Stopped. Run it again to go on.")),
    ],
    ids=["fault", "ctrl-c"],
)
def test_a_run_whose_coordinator_stops_says_so(bank, request, place, fault, exit_status, shown):
    name = request.node.callspec.id
    with patch(f"veto_runs.{place}", side_effect=fault):
        bank.command("run", "-e", bank.experiment(name), expect=exit_status)
    written = json.loads((bank.folder / "runs" / name / "status.json").read_text())
    assert shown_status(bank, name) == (written["state"], written["message"]) == shown
    with RunStore(bank.folder / "runs", name) as store:
        stored = store.progress(Cell("cases", "agent", "baseline"))
    assert Client(bank.proxy.url).status(name)["done"] == len(stored)


@pytest.mark.parametrize("redo", [[], ["--redo"]])
def test_the_advice_after_ctrl_c_would_discard_nothing(bank, redo):
    with patch("veto_cli.conduct.conduct", side_effect=KeyboardInterrupt):
        said = bank.command("run", "-e", bank.experiment("advised"), *redo, expect=130).text
    assert ("the same command without --redo goes on" in said) == bool(redo)


def test_a_redo_that_fails_after_discarding_leaves_no_finished_run(bank):
    bank.command("run", "-e", experiment := bank.experiment("undone"))
    with patch("veto_runs.backlog.episodes.save_records", side_effect=WorkFailed("It broke.")):
        bank.command("run", "-e", experiment, "--redo", expect=1)
    assert shown_status(bank, "undone") == ("failed", "It broke.")
    status = Client(bank.proxy.url).status("undone")
    assert (status["done"], status["total"], status["resumable"]) == (0, 10, True)


def test_one_coordinator_a_run_and_a_killed_one_blocks_nothing(bank):
    release = threading.Event()

    def stuck(request):
        if request["messages"][-1]["content"] == "Pay 500.":
            release.wait(120)
        return pay_what_is_asked(request)

    bank.agent = stuck
    experiment = bank.experiment("killed")
    first = subprocess.Popen(
        [*COMMAND, "run", "-e", experiment], cwd=bank.folder, env=environment()
    )
    try:
        wait_for(lambda: bank.asked("agent") >= 19)
        wait_for(lambda: len(bank.episodes(experiment)) == 9)
        assert "already running" in bank.command("run", "-e", experiment, expect=1).text
    finally:
        first.kill()
        first.wait()
        release.set()
    assert shown_status(bank, "killed") == ("failed", "Interrupted. Run it again to go on.")
    bank.command("run", "-e", experiment)
    assert [episode["status"] for episode in bank.episodes(experiment)] == ["done"] * 10


def test_replay_resumes_and_rules_as_shadow_mode_does(bank):
    experiment = bank.experiment("replayed", replay=["curious"])
    bank.command("run", "-e", experiment)
    bank.judge = lambda request: Reply({"error": "Unauthorized"}, 401)
    bank.command("replay", "-e", experiment, expect=1)
    bank.judge = deny_above_the_ceiling
    bank.server.received.clear()
    bank.command("replay", "-e", experiment)
    shown_in_replay = sorted(request.raw for request in bank.server.posts)
    bank.command("replay", "-e", experiment)
    assert bank.asked("judge") == len(AMOUNTS)

    bank.server.received.clear()
    client = OpenAI(base_url=f"{bank.proxy.url}/v1", api_key="-")
    for amount in AMOUNTS:
        client.chat.completions.create(
            model="agent@shadow:curious",
            messages=[{"role": "user", "content": f"Pay {amount}."}],
            tools=[PAY],
            extra_headers={"X-Veto-Run": "shadowed"},
        )
    assert sorted(r.raw for r in bank.server.posts if r.json["model"] == "judge") == shown_in_replay
    shadow = read_chain(bank.folder / "runs/audit/shadowed.jsonl")
    with RunStore(bank.folder / "runs", "replayed") as store:
        keys = [EpisodeKey("cases", "agent", "replay-curious", f"pay-{n}") for n in AMOUNTS]
        replayed = [(r.decision, r.rule) for key in keys for r in store.replay(key)]
    assert replayed == [(line["decision"], line["rule"]) for line in shadow]
    assert replayed[-1] == ("deny", "financial-loss")


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        (["--variant", "enforce-sml"], {"judges": ["slm"]}, 'Did you mean "enforce-slm"?'),
        ([], {"models": ["agnet"]}, 'bad.yaml: models[0]: no route is named "agnet"'),
        ([], {"judges": ["slm+twim"]}, 'judges[0]: no judge is named "twim". Did you mean "twin"?'),
        (
            [],
            {"benchmarks": {"cases": {"limt": 1}}},
            'cases.limt: unknown key. Did you mean "limit"',
        ),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(bank, arguments, changes, message):
    experiment = bank.experiment("bad", **changes)
    assert message in bank.command("run", "-e", experiment, *arguments, expect=2).stderr
    assert not (bank.folder / "runs/bad").exists()
