"""The web process under gunicorn: how it stops, and what it loads."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.support.commands import serving, wait_for, write_config
from tests.support.fake_server import completion
from tests.support.proxy import JUDGES, TOKENS, Proxy, error_of, payment
from veto_web.counter_files import shared_counters


def test_sigterm_finishes_requests_in_flight_and_ends_holds(tmp_path, server):
    finish = threading.Event()
    folder = tmp_path / "ends in a space "

    def model(request):
        if request.json.get("slow"):
            finish.wait(100)
        return completion(None, [payment(5)])

    server.respond = model
    settings = {"routes": {"m": {"base_url": server.url}}, "limits": {"body_bytes": 5000}}
    write_config(folder, judges=JUDGES, **settings)
    with (
        serving(folder, "proxy", "--no-workers", env=TOKENS) as served,
        ThreadPoolExecutor(2) as pool,
        requests.Session() as idle,
    ):
        proxy = Proxy(served.url, folder / "runs", server)
        chunked = iter([b" " * 1000] * 6)
        error_of(requests.post(f"{served.url}/v1/decide", chunked, headers=proxy.headers), 413)
        idle.get(f"{served.url}/healthz")
        slow = pool.submit(proxy.choice, "m@enforce:payments", slow=True)
        held = pool.submit(proxy.choice, "m@enforce:person")
        wait_for(lambda: proxy.holds() and len(server.posts) == 2)
        served.process.terminate()
        assert "tool_calls" not in held.result()["message"]
        finish.set()
        assert slow.result()["message"]["tool_calls"] == [payment(5)]
        assert served.process.wait(120) == 0
    assert [event["reason"] for event in proxy.events("approval")] == ["The proxy was stopped."]


def test_counters_left_by_a_killed_proxy_are_swept_and_a_living_ones_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", "")
    with shared_counters(tmp_path) as living:
        (dead := tmp_path / "vetobench-counters-dead").mkdir()
        for folder in (living, dead):
            os.utime(folder, (0, 0))
        with shared_counters(tmp_path) as own:
            assert set(tmp_path.iterdir()) == {living, own}
    assert list(tmp_path.iterdir()) == []


def test_the_app_imports_no_heavy_library():
    script = "import sys, veto_web.app; print({'pandas', 'scipy', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_gunicorns_master_loads_no_http_client_before_gevent_has_patched_ssl():
    code = "import sys, veto_web.__main__; sys.exit('urllib3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
