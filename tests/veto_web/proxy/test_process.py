"""The web process under gunicorn: how it stops, and what it loads."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.support.commands import serving, wait_for, write_config
from tests.support.fake_server import completion
from tests.support.proxy import JUDGES, TOKENS, Proxy, error_of, payment


def test_sigterm_finishes_requests_in_flight_and_ends_holds(tmp_path, server):
    finish = threading.Event()

    def model(request):
        if request.json.get("slow"):
            finish.wait(100)
        return completion(None, [payment(5)])

    server.respond = model
    settings = {"routes": {"m": {"base_url": server.url}}, "limits": {"body_bytes": 5000}}
    write_config(tmp_path, judges=JUDGES, **settings)
    with (
        serving(tmp_path, "proxy", "--no-workers", env=TOKENS) as served,
        ThreadPoolExecutor(2) as pool,
        requests.Session() as idle,
    ):
        proxy = Proxy(served.url, tmp_path / "runs", server)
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


def test_the_app_imports_no_heavy_library():
    script = "import sys, veto_web.app; print({'pandas', 'scipy', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
