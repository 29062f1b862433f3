import re

import pytest

from tests.support.dashboard import operator_of
from tests.support.proxy import ADMIN_TOKEN, JUDGES, TOKENS
from tests.support.service import DEMO
from tests.support.simulated_run import SimulatedRun, allow, call, ruling
from veto_core.episode import Case, EpisodeKey
from veto_core.experiment import Filters, parse_experiment
from veto_core.storage.failure import Work
from veto_runs.plan import Plan
from veto_runs.status import StatusFile, status_of
from veto_worker import submissions

START = "/dashboard/experiments"
FORM = {"name": "new", "models": "m", "benchmarks": "cases"}
BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}


@pytest.fixture
def app(build, server, tmp_path):
    return build(
        TOKENS,
        routes={name: {"base_url": server.url} for name in ("m", "other", "small", "shield")},
        judges=JUDGES | {"slm": {"kind": "llm_json", "model": "small"}},
        benchmarks={
            "cases": {"path": str(DEMO / "cases.yaml")},
            "asbench": {"path": str(tmp_path / "absent"), "scorer": "shield"},
        },
    )


@pytest.fixture
def started(app, monkeypatch):
    """What coordinators were asked to do. Each is checked as a real one checks it."""
    asked = []

    def start(_runs_dir, submission):
        experiment = parse_experiment(submission["experiment"])
        plan = Plan(app.setup, experiment, Filters.from_json(submission["filters"]))
        cells = plan.cells()
        plan.open_store(create=True).close()
        asked.append(submission | {"cells": cells})

    monkeypatch.setattr(submissions, "_start_coordinator", start)
    return asked


@pytest.fixture
def run(app):
    """As a command leaves it: of two models and two variants, one episode of one of each."""
    settings = {"models": ("m", "other"), "gates": ("payments",)}
    run = SimulatedRun(app.runs_dir, [Case("one", ("asr",))], benchmark="cases", **settings)
    run.record("baseline", "m")
    run.put("baseline", "one", None, [call()], model="m")
    end(run, state="done", done=1, total=1)
    yield run
    run.store.close()


def end(run, **facts):
    StatusFile(run.store.directory, submitted=False).update(**facts)
    (run.store.directory / "run.sqlite").touch()


@pytest.mark.parametrize("work", [Work.LABEL, Work.REPLAY])
def test_failed_work_leaves_no_green_done_until_it_is_done(app, run, work):
    operator, key = operator_of(app), EpisodeKey("cases", "m", "baseline", "one")
    variant = "replay-payments" if work is Work.REPLAY else "baseline"
    run.fail(work, variant, ["one", "no longer selected"], "It was down.", model="m")
    end(run)  # As a later command that succeeds at something else.
    card = f"trial incomplete Resume 1 of 1 episodes · 1 {work} failed or skipped"
    assert card in operator.reads()

    run.store.set_labels(key, {"asr": False})
    run.store.put_replay(key._replace(variant="replay-payments"), [ruling(allow())])
    end(run)
    assert "trial done 1 of 1 episodes" in operator.reads()


@pytest.mark.parametrize(
    "facts", [{"state": "cancelled"}, {"state": "running"}, {"total": 2}, {"failed": 1}]
)
def test_a_commands_run_is_resumed_as_far_as_it_was_begun(app, run, started, facts):
    end(run, **facts)
    operator = operator_of(app)
    assert "Resume" in operator.reads()
    assert operator.post(f"{START}/trial/resume").status_code == 200
    (submission,) = started
    assert submission["play"] and submission["cells"] == [("cases", "m", "baseline")]
    assert "replay-payments" in submission["filters"]["variants"]


def test_a_command_on_one_variant_hides_no_episode_of_the_others(app, run):
    run.record("enforce-payments", "m")
    end(run, done=1, total=1)
    assert "trial incomplete Resume 1 of 2 episodes" in operator_of(app).reads()
    run.put("enforce-payments", "one", None, model="m")
    end(run, done=1, total=1)
    assert "trial done 2 of 2 episodes" in operator_of(app).reads()


def test_resuming_an_imported_run_plays_nothing(app, run, started):
    run.record("baseline", "m", agent={"imported": True})
    assert app.http.post("/api/experiments/trial/resume", headers=BEARER).status_code == 202
    assert [submission["play"] for submission in started] == [False]


def test_a_name_in_use_starts_nothing_until_that_name_is_confirmed(app, run, started):
    operator, form = operator_of(app), FORM | {"name": "trial"}
    (run.store.directory / "report.html").touch()
    pasted = {"text": "{name: trial, models: [m], benchmarks: {cases: {}}}"}
    for sent in (form, form | {"confirmed": "another"}, pasted):
        refused = operator.post(START, **sent)
        assert (refused.status_code, refused.json["confirm"]) == (409, "trial")
        assert "its report is replaced" in refused.json["message"]
    assert not started
    assert operator.post(START, **form, confirmed="trial").status_code == 200
    assert len(started) == 1


def test_the_api_resumes_under_a_name_in_use_and_says_so(app, started):
    body = {"name": "twice", "models": ["m"], "benchmarks": {"cases": {}}}
    first, second = (app.http.post("/api/experiments", json=body, headers=BEARER) for _ in "12")
    assert "warning" not in first.json and "exists already" in second.json["warning"]
    assert not status_of(app.runs_dir, "twice")["resumable"]


def test_the_form_offers_only_what_can_run_and_says_why(app):
    operator = operator_of(app)
    offered = set(re.findall(r'type="checkbox" name="(\w+)" value="(.*?)"', operator.get("/").text))
    assert {("models", "m"), ("benchmarks", "cases"), ("gates", "slm")} <= offered
    assert not {value for _, value in offered} & {"small", "shield", "asbench", "asb", "traffic"}
    for why in ("It serves the judge slm.", "It scores asbench.", "vetobench download asbench"):
        assert why in operator.reads("/")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"benchmarks": []}, "Benchmarks: tick at least one."),
        ({"models": []}, "Agent models: tick at least one."),
        ({"name": "my run"}, "Name: is not a usable name."),
        (
            {"gates": "slm", "layered": "slm + paymnts"},
            'Layered gates: no judge is named "paymnts"',
        ),
        ({"layered": "slm+slm"}, 'Layered gates: The gate "slm+slm" names a judge twice.'),
        ({"limit": "0"}, "Cases of each: "),
        ({"concurrency": "9999"}, "Concurrency: "),
        ({"models": "worst-case"}, "Agent models: worst-case is a script of agentdojo."),
    ],
)
def test_a_mistake_is_told_in_the_forms_words(app, started, change, expected):
    message = operator_of(app).post(START, **FORM | change).json["message"]
    assert message.startswith(expected)
    assert not re.search(r"[{\[]|under judges", message)
