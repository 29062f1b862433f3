"""The programs that we measure beside, each in a virtual environment of its own."""

import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

from benchmarks.rig.site import REPOSITORY, Site, free_port, running, wait_until
from veto_cli.stack.running import answers

KEY = f"sk-{secrets.token_hex(16)}"
"""LiteLLM wants one. Every request carries it, so that all are of one size."""
_REQUIREMENTS = {
    "litellm": ["litellm[proxy]==1.108.22"],
    "inspect": ["inspect-ai==0.3.298", "openai"],
}


def programs_of(peer: str, peers: Path) -> Path:
    home = peers / f"peer-{peer}"
    if not (home / "bin" / peer).exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *_REQUIREMENTS[peer]], check=True)
    return home / "bin"


@contextmanager
def litellm(site: Site, peers: Path) -> Iterator[tuple[str, psutil.Process]]:
    """With the nearest thing to our policy that its patterns can say."""
    patterns = {"amount": r"\d{1,3}|1000", "invoice": r"INV-\d+"}
    rule = {
        "id": "pay",
        "tool_name": "pay",
        "decision": "allow",
        "allowed_param_patterns": patterns,
    }
    upstream = {"model": "openai/agent", "api_base": f"{site.model.url}/v1", "api_key": "none"}
    guardrail = {"guardrail": "tool_permission", "mode": "post_call", "default_on": True}
    guardrail |= {"rules": [rule], "default_action": "deny", "on_disallowed_action": "rewrite"}
    config = {
        "model_list": [{"model_name": "agent", "litellm_params": upstream}],
        "guardrails": [{"guardrail_name": "gate", "litellm_params": guardrail}],
        "general_settings": {"master_key": KEY},
    }
    (site.folder / "litellm.yaml").write_text(yaml.safe_dump(config))
    port = free_port()
    command = [str(programs_of("litellm", peers) / "litellm"), "--config", "litellm.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    with running(command, site.folder, env) as process:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}", "/health/liveliness"), 300)
        yield f"http://127.0.0.1:{port}", process


@contextmanager
def bare_relay(site: Site) -> Iterator[str]:
    url = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "gunicorn", "-k", "gevent", "-b", url]
    command += [f"benchmarks.speed.relay:relay_to('{site.model.url}')"]
    with running(command, REPOSITORY):
        wait_until(lambda: answers(f"http://{url}", "/healthz"), 60)
        yield f"http://{url}"
