import os
import socket
from pathlib import Path

import click

from veto_cli.options import config_option
from veto_core.errors import BadInput, WorkFailed, suggest

_NO_JUDGE = "judge.none"


@click.command()
@config_option
@click.option(
    "--queues",
    required=True,
    metavar="Q,...",
    help="episodes, scoring, judge.MODEL, or judges for every judge's queue.",
)
@click.option(
    "--concurrency", type=click.IntRange(1, 100_000), help="Tasks at once. Default: 1024."
)
@click.option("--check", is_flag=True, help="Start none; exit 0 if one is alive on this host.")
def command(config_file: Path | None, queues: str, concurrency: int | None, check: bool) -> None:
    """Run one worker, for compose and other machines."""
    from veto_cli.stack.joining import broker_for, proxy_queues, worker_setup
    from veto_cli.stack.local import DEFAULT_CONCURRENCY
    from veto_core.interpreter import python_module
    from veto_core.snapshot import DESCRIPTOR_VARIABLE
    from veto_worker.celery_setup import REDIS_URL_VARIABLE
    from veto_worker.queue_names import ALL_JUDGES, is_judge_queue, judge_queues

    setup = worker_setup(config_file, wait=not check)
    own, asked = judge_queues(setup.judges), proxy_queues(setup.config)
    names = _queue_names(queues, sorted({*own, *asked}))
    broker = broker_for(setup.config)
    if check:
        # A judge that was added to the files since has no queue until the proxy is reloaded.
        needed = set(names) & set(asked) or set(names) - {ALL_JUDGES, _NO_JUDGE}
        here, living = f"@{socket.gethostname()}", broker.living_workers()
        ours = [set(its) for name, its in living.items() if name.endswith(here)]
        if not any(needed <= its and (needed or any(map(is_judge_queue, its))) for its in ours):
            raise WorkFailed(f"No worker on this host serves {queues}.")
        return
    # A new interpreter, since gevent has to patch the standard library before anything uses it.
    worker = python_module("veto_worker", concurrency or DEFAULT_CONCURRENCY, *names)
    with setup.snapshot.descriptor() as snapshot:
        os.set_inheritable(snapshot, True)
        env = {
            "VETOBENCH_CONFIG": setup.config.source,
            REDIS_URL_VARIABLE: broker.url,
            DESCRIPTOR_VARIABLE: str(snapshot),
        }
        os.execve(worker[0], worker, os.environ | env)


def _queue_names(text: str, judges: list[str]) -> list[str]:
    from veto_worker.queue_names import ALL_JUDGES, EPISODES, SCORING, is_judge_queue

    known = [EPISODES, SCORING, ALL_JUDGES, *judges]
    names: list[str] = []
    for name in map(str.strip, text.split(",")):
        if name not in known:
            raise BadInput(f'--queues: no queue is named "{name}". {suggest(name, known)}')
        # With no judge that needs a queue it idles, so that compose need not know the judges.
        names += [*(judges or [_NO_JUDGE]), name] if name == ALL_JUDGES else [name]
    judging = [name for name in names if is_judge_queue(name) or name == ALL_JUDGES]
    if judging and len(judging) < len(names):
        raise BadInput(
            "--queues: episodes and replays wait on judges, so they never share a worker with "
            "them. Start one worker for the judges and another for the rest."
        )
    return list(dict.fromkeys(names))
