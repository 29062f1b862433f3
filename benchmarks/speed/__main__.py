import tempfile
from pathlib import Path

import click

from benchmarks.rig.site import REPOSITORY, Site, scripted_model
from benchmarks.speed import (
    answer_memory,
    audit,
    episode_cost,
    episodes,
    gate,
    hook,
    intent,
    library,
    long_conversations,
    long_logs,
    scale,
    search,
    streams,
)
from benchmarks.speed.finding import HEADER

_PARTS = {
    "gate": gate.measure,
    "apis": gate.other_apis,
    "library": library.measure,
    "hook": hook.measure,
    "intent": intent.measure,
    "episodes": episodes.beside_inspect,
    "slots": episodes.busy_slots,
    "cost": episode_cost.measure,
    "streams": streams.measure,
    "scale": scale.measure,
    "search": search.measure,
    "redis": scale.redis_memory,
    "memory": answer_memory.measure,
    "audit": audit.measure,
    "long-log": long_logs.measure,
    "long-suite": long_logs.suite,
    "long-import": long_logs.importing,
    "long-rules": long_conversations.processor_time,
    "long-waits": long_conversations.other_clients,
    "long-redis": long_conversations.through_redis,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option(
    "--peers",
    type=click.Path(path_type=Path),
    default=REPOSITORY / ".tools",
    help="Where LiteLLM and Inspect AI are installed on first use. Default: .tools.",
)
def main(parts: tuple[str, ...], peers: Path) -> None:
    """Measure these parts, or all, against a scripted model. Needs `wrk` and a quiet machine."""
    streams.allow_open_files()
    click.echo(HEADER)
    for part in parts or _PARTS:
        with tempfile.TemporaryDirectory() as folder, scripted_model() as model:
            site = Site(Path(folder), model)
            site.configure()
            for finding in _PARTS[part](site, peers.absolute()):
                click.echo(finding)


main()
