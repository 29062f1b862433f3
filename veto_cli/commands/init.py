from importlib.resources import files
from pathlib import Path

import click

from veto_cli.options import config_option
from veto_core.config import config_path

_EXAMPLE = "vetobench.example.yaml"


@click.command()
@config_option
def command(config_file: Path | None) -> None:
    """Write a commented configuration, and experiments beside it. Existing files are kept."""
    config = config_path(config_file)
    config.parent.mkdir(parents=True, exist_ok=True)
    templates = sorted(files("veto_cli").joinpath("templates").iterdir(), key=lambda t: t.name)
    for template in reversed(templates):
        text, target = template.read_text("utf-8"), config.with_name(template.name)
        if template.name == _EXAMPLE:
            text, target = text.replace("Copy to configs/vetobench.yaml. ", ""), config
        if target.exists():
            click.echo(f"Kept  {target}")
        else:
            target.write_text(text, "utf-8")
            click.echo(f"Wrote {target}")
    click.echo(f"Next: put your endpoints under routes in {config}, then run `vetobench smoke`.")
