from pathlib import Path

import click

from veto_cli.options import config_option
from veto_core.errors import BadInput


@click.command()
@config_option
def command(config_file: Path | None) -> None:
    """Have the running proxy and its workers take the edited files, all or none.

    No request is dropped, and a broken file changes nothing. SIGHUP to the proxy does the same.
    """
    from veto_cli.stack.reload_requests import UNCHANGED, ask_for_reload
    from veto_cli.stack.running import serving_folders
    from veto_core.config import load_config

    try:
        config = load_config(config_file)
    except BadInput as error:
        raise BadInput(f"{error}\n{UNCHANGED}") from None
    if not (folders := serving_folders(config)):
        raise BadInput(
            f"No `vetobench proxy` runs with {config.source} and the runs directory "
            f"{config.runs_dir}. Start one, or name its configuration with -c. runs_dir cannot "
            "change while a proxy runs: if you have edited it, undo that or restart the proxy."
        )
    for folder in folders:
        click.echo(ask_for_reload(folder))
