"""`vetobench verify-audit`: the chain is whole, or the first line that is not."""

from datetime import datetime
from pathlib import Path

import click

from scoring.wording import counted
from veto_cli.options import FILE, config_option
from veto_core.audit.chain import HASH, head_path, parse_head
from veto_core.audit.files import chains_among, files_at, log_of
from veto_core.audit.signing import public_key
from veto_core.audit.verification import Findings, check_log
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import read_text
from veto_core.formats.moments import moment


@click.command()
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--head",
    metavar="HASH|FILE",
    help="A head that you kept elsewhere, or a copy of the head file. The log must hold it.",
)
@click.option(
    "--key", type=FILE, metavar="FILE", help="The public key that must have signed each log."
)
@click.option("--since", metavar="TIME", help="Files that ended before this may have been deleted.")
@config_option
def command(
    files: tuple[Path, ...],
    head: str | None,
    key: Path | None,
    since: str | None,
    config_file: Path | None,
) -> None:
    """Check that no line of an audit log was edited, removed, moved, inserted or cut off."""
    given = files_at(files)
    # A signed log vouches for those that it follows, so it comes before them.
    logs = sorted(chains_among(given) or given, key=lambda log: log != log_of(log))
    if head is not None and len(logs) > 1:
        raise BadInput("--head belongs to one log. Give one FILE with it.")
    must_hold, head_copy = (None, None) if head is None else _head_of(head)
    public, start = public_key(key) if key else None, _time_of(since) if since else None
    status, checked = 0, set[Path]()
    for log in logs:
        if log in checked:
            continue
        try:
            found = check_log(log, must_hold, head_copy, public, start)
        except WorkFailed as fault:
            click.echo(f"BROKEN {fault}")
            status = max(status, 1)
        except BadInput as fault:
            click.echo(f"Error: {fault}", err=True)
            status = 2
        else:
            checked.update(found.files)
            _say_whole(log, found, has_head=must_hold is not None or head_path(log).exists())
    raise click.exceptions.Exit(status)


def _say_whole(log: Path, found: Findings, has_head: bool) -> None:
    files = f" in {counted(len(found.files), 'file')}" * (len(found.files) > 1)
    signed = f", signed at {found.signed_at}" if found.signed_at else ""
    click.echo(
        f"ok {log}: {counted(found.records, 'record')}{files}, head {found.head.hash}{signed}"
    )
    for note in found.notes:
        click.echo(f"   {note}")
    if not has_head:
        click.echo("   It has no head file, so a cut-off end would not show. Give --head.")


def _head_of(head: str) -> tuple[str, str | None]:
    """Its hash, and the file's text if it is a copy of a head file."""
    if HASH.fullmatch(text := head.strip().lower()):
        return text, None
    try:
        text = (written := read_text(Path(head))).strip().lower()
        return (text, None) if HASH.fullmatch(text) else (parse_head(text).hash, written)
    except (BadInput, ValueError):
        raise BadInput(
            f'--head: "{head[:200]}" is neither a hash of 64 hex digits nor a file that holds one.'
        ) from None


def _time_of(since: str) -> datetime:
    try:
        return moment(since)
    except ValueError as error:
        raise BadInput(f"--since: {error}") from None
