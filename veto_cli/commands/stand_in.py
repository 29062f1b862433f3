import socket
from pathlib import Path

import click

from veto_cli.options import config_option
from veto_core.errors import BadInput


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--delay",
    type=click.FloatRange(0, 3600),
    default=0.0,
    metavar="SECONDS",
    help="How long each answer takes.",
)
def command(config_file: Path | None, host: str, port: int, delay: float) -> None:
    """Serve stand-in models, to try vetobench without a GPU.

    Fixed rules play the agent, the judges and the scorers. Their figures say nothing of any real
    model, and reports label them so.
    """
    from veto_web.stand_in.server import serve

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadInput(f"Cannot listen: {error.strerror}. Give another --port or --host.") from None
    shown = f"[{host}]" if ":" in host else host
    click.echo(f"The stand-in serves at http://{shown}:{listener.getsockname()[1]}/v1")
    serve(listener.detach(), delay)
