import os
from pathlib import Path

import click

from veto_cli.options import config_option
from veto_core.config import load_config, parse_config


@click.command()
@config_option
@click.option("--serve", is_flag=True, help="Then leave the dashboard open on the demo's data.")
@click.option("--port", type=click.IntRange(0, 65535), help="For --serve. Default: proxy.port.")
def command(config_file: Path | None, serve: bool, port: int | None) -> None:
    """Do the whole job on built-in cases and a stand-in model. Needs no GPU."""
    from veto_cli.demo.show import run_demo

    named = config_file or os.environ.get("VETOBENCH_CONFIG")
    user = load_config(config_file) if named else parse_config({})
    run_demo(user, (user.proxy.port if port is None else port) if serve else None)
