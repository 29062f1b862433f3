from contextlib import suppress
from pathlib import Path

import click

from veto_cli.options import config_option


@click.command()
@config_option
@click.option("--host", help="Default: proxy.host. Beyond loopback, both tokens must be set.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: proxy.port.")
@click.option("--no-workers", is_flag=True, help="Leave the queues to `vetobench worker`.")
def command(config_file: Path | None, host: str | None, port: int | None, no_workers: bool) -> None:
    """Serve the proxy, the API and the dashboard, with the Redis and workers that they need."""
    from veto_cli.serving import reload_on_hangup, serve_until_stopped, start_serving
    from veto_cli.stack.local import LocalStack
    from veto_runs.setup import Setup

    reload_on_hangup()
    setup = Setup.load(config_file)
    flags = {"proxy.host": host, "proxy.port": port}
    overridden = frozenset(key for key, given in flags.items() if given is not None)
    host = setup.config.proxy.host if host is None else host
    port = setup.config.proxy.port if port is None else port
    with LocalStack(setup, serving=True) as stack, suppress(KeyboardInterrupt):
        start_serving(stack, setup, host, port, workers=not no_workers)
        serve_until_stopped(stack, setup, overridden)
