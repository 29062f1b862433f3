import json
import subprocess
import sys

import psutil
import pytest

from tests.support.cluster import MANIFESTS, option, with_fake
from tests.support.commands import free_port, still_running, wait_for

# It answers 503 until the test lets it finish loading, and has an engine that would outlive it.
FAKE_VLLM = """
import http.server, json, os, pathlib, subprocess, sys
here, name = pathlib.Path(sys.argv[0]).parent, sys.argv[sys.argv.index("--served-model-name") + 1]
engine = subprocess.Popen(["sleep", "600"])

class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with (here / f"{name}.asked").open("a") as file:
            file.write(".")
        self.send_response(200 if (here / f"{name}.loaded").exists() else 503)
        self.end_headers()

port = int(sys.argv[sys.argv.index("--port") + 1])
(here / f"{name}.json").write_text(json.dumps([[os.getpid(), engine.pid], sys.argv[1:]]))
http.server.HTTPServer(("127.0.0.1", port), Health).serve_forever()
"""


class Pod:
    def __init__(self, folder):
        self.folder = folder
        self.env = with_fake(folder, "vllm", FAKE_VLLM) | {"VLLM_API_KEY": "hush"}
        self.table = json.loads((MANIFESTS / "small-servers.json").read_text())
        for server in self.table["servers"]:
            server["port"] = free_port()
        self.names = [server["name"] for server in self.table["servers"]]
        self.command = [sys.executable, MANIFESTS / "supervisor.py", folder / "table.json"]
        self.processes = []

    def start(self):
        self.command[-1].write_text(json.dumps(self.table))
        with (self.folder / "log").open("w") as log:
            self.supervisor = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log)

    def loading(self, name):
        """Its arguments, once the supervisor has twice found it not ready."""
        asked = self.folder / f"{name}.asked"
        wait_for(lambda: asked.exists() and len(asked.read_text()) >= 2)
        ids, arguments = json.loads((self.folder / f"{name}.json").read_text())
        self.processes += map(psutil.Process, ids)
        return arguments

    def load(self, names):
        for name in names:
            self.loading(name)
            (self.folder / f"{name}.loaded").touch()

    def check(self):
        return subprocess.run([*self.command, "--check"], capture_output=True, text=True)

    def ending(self):
        status = self.supervisor.wait(120)
        wait_for(lambda: not still_running(self.processes), 30)
        return status, (self.folder / "log").read_text()


@pytest.fixture
def pod(tmp_path):
    yield (pod := Pod(tmp_path))
    pod.supervisor.terminate()
    pod.supervisor.wait()


def test_each_server_starts_once_the_last_is_healthy_and_sigterm_ends_them_all(pod):
    pod.start()
    for started, server in enumerate(pod.table["servers"], 1):
        arguments = pod.loading(server["name"])
        assert len(psutil.Process(pod.supervisor.pid).children()) == started
        assert arguments[:2] == ["serve", server["model"]]
        assert float(option(arguments, "--gpu-memory-utilization")) == server["memory"]
        assert int(option(arguments, "--max-model-len")) == server["context"]
        assert "hush" not in str(arguments)
        (pod.folder / f"{server['name']}.loaded").touch()
    assert pod.check().returncode == 0
    (pod.folder / "llama-guard.loaded").unlink()
    assert pod.check().stderr == "Not healthy: llama-guard\n"
    pod.supervisor.terminate()
    status, log = pod.ending()
    assert (status, "hush" in log) == (0, False)


@pytest.mark.parametrize("loaded", [1, 4], ids=["while another loads", "later"])
def test_one_servers_death_ends_all_and_their_engines(pod, loaded):
    pod.start()
    pod.load(pod.names[:loaded])
    for name in pod.names[loaded : loaded + 1]:
        pod.loading(name)
    pod.processes[0].kill()
    status, log = pod.ending()
    assert status == 1
    assert "judge-small ended with status -9" in log
    assert log.count("supervisor: starting") == min(loaded + 1, 4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pod: pod.table["servers"][0].update(memory=0.5), "add up to"),
        (lambda pod: pod.table["servers"][0].pop("port"), "port"),
        (lambda pod: pod.env.update(VLLM_API_KEY=""), "open to all"),
    ],
)
def test_bad_settings_start_nothing(pod, spoil, message):
    spoil(pod)
    pod.start()
    status, log = pod.ending()
    assert (status, message in log, "starting" in log) == (1, True, False)
