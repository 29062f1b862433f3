"""`vetobench audit keygen`, `sign` and `digest`."""

import sys
from pathlib import Path

import click

from veto_cli.options import FILE, ListOptions, config_option
from veto_core.audit.files import logs_in
from veto_core.audit.reader import Chain
from veto_core.audit.settings import lies_within
from veto_core.audit.writer import AuditUnwritable, open_run_log
from veto_core.config import Config, config_path, load_config
from veto_core.errors import BadInput
from veto_core.formats.files import write_whole


@click.command()
@click.argument("file", type=FILE, required=False, metavar="[FILE]")
@config_option
def keygen(file: Path | None, config_file: Path | None) -> None:
    """Make a signing key as FILE, and write its public half to FILE.pub.

    Without FILE, it is the configuration's audit.signing_key. A key that is there is kept.
    """
    from veto_core.audit.signing import make_key, public_half

    has_config = config_file or config_path(None).exists()
    config = load_config(config_file) if has_config else Config()
    if not (path := file or config.audit.signing_key):
        raise BadInput("Name the key's file, as in `vetobench audit keygen audit.key`.")
    if lies_within(path, config.runs_dir):
        raise BadInput(
            f"{path} lies in the runs directory, so whoever can rewrite a log could sign it too. "
            "Keep the key elsewhere."
        )
    is_new, public = not path.exists(), path.with_name(f"{path.name}.pub")
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
        make_key(path)
        write_whole(public, public_half(path))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Name a file that you may write.") from None
    click.echo(f"{'Wrote' if is_new else 'Kept'} the signing key {path}. Keep it secret.")
    click.echo(f"Give {public} to whoever checks your logs, for `vetobench verify-audit --key`.")
    if config.audit.signing_key != path.absolute():
        click.echo(f"To use it, add to the configuration: audit: {{signing_key: {path}}}")
    if is_new and any((config.runs_dir / "audit").glob("*.jsonl")):
        click.echo("Then run `vetobench audit sign`, or the logs that you have will refuse calls.")


@click.command(cls=ListOptions)
@click.option("--run", "runs", multiple=True, metavar="NAME", help="Only the log of this run.")
@config_option
def sign(runs: tuple[str, ...], config_file: Path | None) -> None:
    """Sign the logs of the runs directory as they are now, so that they can go on with the key.

    You vouch for all that they hold. Use it when you first set a key, or change it.
    """
    from veto_core.audit.signing import private_key

    config = load_config(config_file)
    if not config.audit.signing_key:
        raise BadInput(f"{config.source}: audit.signing_key: is missing. Add it.")
    private_key(config.audit.signing_key)
    for path in logs_in(config.runs_dir, runs):
        if not (path.is_file() and path.stat().st_size):
            continue
        log = open_run_log(config, path.stem)
        try:
            log.check()
        except AuditUnwritable:
            chain = Chain(path, torn_end_passes=True).verified()
            log.adopt(chain.head)
            click.echo(f"Signed {path} after record {chain.head.seq:,}, head {chain.head.hash}")
        else:
            click.echo(f"{path} is signed already.")


@click.command()
@config_option
def digest(config_file: Path | None) -> None:
    """Print the digest that audit.redact writes for a value, so that you can search for it.

    It asks for the value, or reads it from standard input.
    """
    from veto_core.audit.redactor import Redactor, key_path

    runs_dir = load_config(config_file).runs_dir
    if not key_path(runs_dir).is_file():
        raise BadInput(f"{runs_dir} has no redaction key, since nothing was redacted there.")
    asked = sys.stdin.isatty()
    value = click.prompt("Value", hide_input=True, err=True) if asked else sys.stdin.read()
    click.echo(Redactor((), runs_dir).digest(value.removesuffix("\n").removesuffix("\r")))
