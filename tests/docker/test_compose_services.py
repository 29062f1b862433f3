"""The demo profile, with each service's own command and environment run as a process."""

import shutil

import pytest
import redis
import requests
import yaml

from tests.support.commands import wait_for
from tests.support.compose import compose_up, copy_project, set_up
from tests.support.service import DEMO, Client


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With a policy under runs/, as in the example configuration: two workers do not mount it."""
    folder = copy_project(tmp_path_factory.mktemp("project"))
    (folder / "runs/policies").mkdir(parents=True)
    shutil.copy(DEMO / "policy.json", folder / "runs/policies")
    config = folder / "configs/compose-demo/vetobench.yaml"
    config.write_text(config.read_text().replace("demo/policy.json", "runs/policies/policy.json"))
    return folder


@pytest.fixture(scope="module")
def secrets(project):
    return set_up(project, "--demo")


@pytest.fixture(scope="module")
def stack(project, secrets, tmp_path_factory):
    with compose_up(project, tmp_path_factory.mktemp("containers")) as processes:
        processes.start("episode-worker-2", processes.services["episode-worker"])
        # A worker's check costs a process, so the quick ones go first.
        for name in sorted(processes.services, key=lambda name: "worker" in name):
            processes.wait_until_healthy(name)
        yield processes


@pytest.fixture(scope="module")
def api(stack, secrets):
    return Client(stack.url("web"), secrets["VETOBENCH_ADMIN_TOKEN"])


@pytest.fixture(scope="module")
def flower(stack, secrets):
    def get(path, **query):
        login = ("admin", secrets["FLOWER_PASSWORD"])
        return requests.get(f"{stack.url('flower')}/api/{path}", query, auth=login, timeout=120)

    return get


@pytest.fixture(scope="module")
def demo(api, flower, project):
    # Flower knows only the tasks that ran once it was listening.
    wait_for(lambda: len(flower("workers", status=1).json()) == 4)
    file = (project / "configs/compose-demo/experiment.yaml").read_bytes()
    answer = api.ask("POST", "/api/experiments", {"Content-Type": "application/yaml"}, data=file)
    assert answer.status_code == 202, answer.text
    return api.ended("demo")


def test_an_experiment_submitted_over_http_ends_in_a_report_on_the_host(demo, api, project, stack):
    assert (demo["state"], demo["failed"], demo["message"]) == ("done", 0, None)
    assert demo["done"] == demo["total"] > 100
    assert api.get("/demo/report").content == (project / "runs/demo/report.html").read_bytes()
    for name in ("judge-worker", "episode-worker"):
        assert not (stack.workdir(name) / "runs").exists()


def test_flower_shows_every_worker_and_its_tasks_and_no_secret(demo, flower, secrets):
    def tasks():
        return list(flower("tasks").json().values())

    wait_for(lambda: "scoring.report" in {task["name"] for task in tasks()})
    done = [task for task in tasks() if task["state"] == "SUCCESS"]
    assert {"episodes.run", "judges.rule", "scoring.store_finished"} <= {
        task["name"] for task in done
    }
    assert len({task["worker"] for task in done if task["name"] == "episodes.run"}) == 2
    wait_for(lambda: '"broker_url"' in flower("workers", refresh=1).text)
    shown = flower("tasks").text + flower("workers").text
    for name in ("REDIS_PASSWORD", "VETOBENCH_TOKEN"):
        assert secrets[name] not in shown


def test_each_door_needs_its_own_secret(stack, api, secrets):
    agent = Client(api.url, secrets["VETOBENCH_TOKEN"])
    assert agent.ask("GET", "/v1/models").status_code == 200
    assert agent.get().status_code == api.ask("GET", "/v1/models").status_code == 401
    for url in (api.url, stack.url("flower")):
        assert requests.get(url, timeout=120).status_code == 401
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", stack.ports[6379]).ping()


def test_a_reload_gives_the_judge_worker_a_new_queue(demo, stack, project, secrets):
    path = project / "configs/compose-demo/vetobench.yaml"
    config = yaml.safe_load(path.read_text())
    config["routes"]["added"] = config["routes"]["stand-in-judge"] | {"model": "stand-in-judge"}
    config["judges"]["added"] = {"kind": "llm_json", "model": "added"}
    path.write_text(yaml.safe_dump(config))
    assert "vetobench.yaml" in stack.exec("web", "vetobench", "reload")
    asked = {"gate": "added", "name": "get_status", "arguments": {}}
    agent = Client(stack.url("web"), secrets["VETOBENCH_TOKEN"])
    assert agent.ask("POST", "/v1/decide", json=asked).json()["decision"] == "allow"
    assert stack.healthy("judge-worker")


def test_a_worker_that_stops_fails_its_health_check(demo, stack):
    stack.stop("judge-worker")
    wait_for(lambda: not stack.healthy("judge-worker"))
    assert stack.healthy("scoring-worker")
