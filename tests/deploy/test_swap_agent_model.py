import json
import ssl
import subprocess

import pytest
import trustme

from tests.support.cluster import MANIFESTS, agent_models, with_fake
from tests.support.commands import REPOSITORY
from tests.support.fake_server import FakeServer, Reply

KEY = "hush-hush"
FAKE_OC = """
import json, os, sys
with open(os.environ["CALLS"], "a") as file:
    print(json.dumps(sys.argv[1:]), file=file)
if sys.argv[3] == os.environ.get("FAILS"):
    sys.exit(1)
if sys.argv[3] == "get":
    print(os.environ["HOST"], end="")
"""


class Cluster:
    """A fake `oc`, and a route with a CA of its own that gives these answers, the last for good."""

    def __init__(self, folder, route, bundle):
        self.route, self.answers = route, []
        route.respond = self._respond
        self._calls = folder / "calls"
        self._calls.touch()
        self.env = with_fake(folder, "oc", FAKE_OC) | {
            "CALLS": str(self._calls),
            "HOST": route.url.removeprefix("https://"),
            "VETOBENCH_API_KEY": KEY,
            "VETOBENCH_CA_BUNDLE": str(bundle),
        }

    def _respond(self, request):
        if request.headers["Authorization"] != f"Bearer {KEY}":
            return Reply({"error": "Unauthorized"}, 401)
        model = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return {"data": [{"id": model}]} if model else Reply(b"<html>No pod</html>", 503)

    def swap(self, *arguments, answers=("old",), expect=0, **env):
        self.answers = list(answers)
        command = [REPOSITORY / "scripts/swap-agent-model.sh", *arguments]
        done = subprocess.run(command, env=self.env | env, capture_output=True, text=True)
        printed = done.stdout + done.stderr
        assert done.returncode == expect, printed
        assert KEY not in printed + self._calls.read_text()
        return printed

    @property
    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]


@pytest.fixture
def cluster(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(bundle := tmp_path / "router ca.pem")
    with FakeServer(tls_context=context) as route:
        yield Cluster(tmp_path, route, bundle)


@pytest.mark.parametrize("name", [name for name, row in agent_models().items() if row[0] != "?"])
def test_it_sets_the_four_variables_and_waits_for_the_rollout(cluster, name):
    model, parser, extra = agent_models()[name]
    assert f"{name} is served" in cluster.swap(name, answers=["old", name])
    _, setting, waiting = cluster.calls
    assert setting == [
        *("--namespace", "vetobench", "set", "env", "deployment/vllm-agent"),
        *(f"MODEL_ID={model}", f"SERVED_NAME={name}", f"TOOL_PARSER={parser}"),
        f"EXTRA_ARGS={' '.join(extra)}",
    ]
    assert waiting[2:5] == ["rollout", "status", "deployment/vllm-agent"]


def test_it_waits_until_the_route_lists_that_very_model(cluster):
    answers = [None, None, "qwen3.8-27b-old", "qwen3.8-27b"]
    cluster.swap("qwen3.8-27b", answers=answers, NAMESPACE="lab")
    assert [request.path for request in cluster.route.received] == ["/v1/models"] * 4
    assert {call[1] for call in cluster.calls} == {"lab"}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"ROUTE_WAIT_S": "0"}, "does not list"),
        ({"FAILS": "rollout"}, "logs deployment/vllm-agent"),
    ],
)
def test_a_model_that_does_not_come_up_is_a_failure(cluster, env, message):
    assert message in cluster.swap("qwen3.8-27b", expect=1, **env)


@pytest.mark.parametrize(
    ("name", "env", "status", "message"),
    [
        ("muse-glimmer-30b", {}, 2, "fill in its MODEL_ID"),
        ("gemma4-31b", {}, 2, "fill in its MODEL_ID"),
        ("qwen3.*", {}, 2, "choose from: qwen3-8b-test"),
        ("", {}, 2, "Usage"),
        ("qwen3.8-27b", {"VETOBENCH_API_KEY": ""}, 2, "Set VETOBENCH_API_KEY"),
        ("qwen3.8-27b", {"VETOBENCH_API_KEY": "wrong"}, 1, "refuses the key"),
        ("qwen3.8-27b", {"VETOBENCH_CA_BUNDLE": ""}, 1, "not trusted"),
        ("qwen3.8-27b", {"FAILS": "get"}, 1, "Log in"),
    ],
)
def test_a_mistake_is_named_before_the_running_model_is_stopped(
    cluster, name, env, status, message
):
    assert message in cluster.swap(name, expect=status, **env)
    assert {call[2] for call in cluster.calls} <= {"get"}


def test_a_table_saved_on_windows_reads_the_same(cluster, tmp_path):
    text = "mine\torg/mine\thermes\n" + (MANIFESTS / "agent-models.txt").read_text()
    (table := tmp_path / "models.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    cluster.swap("mine", answers=["mine"], MODELS_FILE=str(table))
    assert cluster.calls[1][-2:] == ["TOOL_PARSER=hermes", "EXTRA_ARGS="]
