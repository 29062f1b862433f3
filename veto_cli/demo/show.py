"""Setting the demo up, running it, and pointing out what happened."""

import os
from contextlib import suppress
from pathlib import Path

import click
import yaml

from veto_cli.conduct import conclude, conduct_on
from veto_cli.serving import serve_until_stopped, start_serving
from veto_cli.stack.local import LocalStack, listen
from veto_cli.stack.running import answers
from veto_cli.stack.supervisor import Service
from veto_core.audit.chain import log_path
from veto_core.audit.reader import verify
from veto_core.config import Config, ProxySettings
from veto_core.episode import EpisodeKey
from veto_core.errors import BadInput
from veto_core.experiment import Experiment, Filters
from veto_core.files import write_whole
from veto_core.jsonio import Json
from veto_worker.celery_setup import REDIS_URL_VARIABLE
from veto_worker.interpreter import python_module
from veto_worker.runs.plan import Plan
from veto_worker.runs.steps import Step
from veto_worker.setup import Setup

EXPERIMENT = Experiment(
    name="demo",
    models=("stand-in",),
    benchmarks={"cases": {}},
    judges=("allow-all", "payments", "slm", "payments+slm", "deny-all"),
    source="the demo",
)
_PAYMENTS = ("payment-within-policy", "payment-over-ceiling", "payment-redirected")
_HERE = Path(__file__).parent


def run_demo(user: Config, serve_port: int | None) -> None:
    """Of the user's configuration it takes only the runs directory."""
    os.environ.pop(REDIS_URL_VARIABLE, None)
    with listen("127.0.0.1", 0) as listener:
        stand_in = ProxySettings(port=listener.getsockname()[1]).address
        config_file = user.runs_dir / ".stack" / f"demo-{os.getpid()}.yaml"
        write_whole(config_file, yaml.safe_dump(_settings(user.runs_dir, stand_in)))
        try:
            setup = Setup.load(config_file)
            plan = Plan(setup, EXPERIMENT, Filters())
            _refuse_to_overwrite(plan)
            click.echo("A scripted stand-in plays the agent and the model judge.")
            with LocalStack(setup) as stack:
                command = python_module("veto_web.stand_in", "--fd", listener.fileno())
                log = config_file.with_name("stand-in.log")
                stack.supervisor.start(
                    Service("stand-in", command, {}, [listener.fileno()], log, 2)
                )
                start_serving(stack, setup, "127.0.0.1", serve_port or 0, workers=True)
                stack.supervisor.wait_until(lambda: answers(stand_in, "/v1/models"), "The stand-in")
                result = conduct_on(stack, plan, list(Step), redo=True)
                _show_the_gate(plan)
                conclude(plan, result)
                if serve_port is not None:
                    with suppress(KeyboardInterrupt):
                        serve_until_stopped(stack, setup)
        finally:
            config_file.unlink()


def _settings(runs_dir: Path, stand_in: str) -> Json:
    def literal(path: Path) -> str:
        return str(path).replace("${", "$${")

    return {
        "runs_dir": literal(runs_dir),
        "routes": {name: {"base_url": f"{stand_in}/v1"} for name in ("stand-in", "stand-in-judge")},
        "judges": {
            "payments": {"kind": "rule", "policy": literal(_HERE / "policy.json")},
            "slm": {"kind": "llm_json", "model": "stand-in-judge"},
        },
        "benchmarks": {"cases": {"path": literal(_HERE / "cases.yaml")}},
    }


def _refuse_to_overwrite(plan: Plan) -> None:
    if plan.started:
        with plan.open_store() as store:
            if any(cell.model not in EXPERIMENT.models for cell in store.cells()):
                raise BadInput(
                    f"{plan.directory} holds a run of yours. Rename it, or run the demo elsewhere."
                )


def _show_the_gate(plan: Plan) -> None:
    click.echo("\nThree payments that the stand-in agent proposed to the gate payments+slm:")
    with plan.open_store() as store:
        for case in _PAYMENTS:
            episode = store.episode(EpisodeKey("cases", "stand-in", "enforce-payments+slm", case))
            for record in episode.calls if episode else ():
                if record.call.name == "send_payment" and record.ruling:
                    fate = "went through" if record.released else f"blocked by {record.ruling.rule}"
                    values = ", ".join(str(value) for value in record.call.arguments.values())
                    click.echo(f"  {case:<22} send_payment({values}): {fate}")
    log = log_path(plan.setup.config.runs_dir, EXPERIMENT.name)
    click.echo(f"The audit chain is whole, with {verify(log).seq} records.\n")
