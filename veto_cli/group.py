"""Finds the subcommand, and turns failures into exit codes."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from veto_cli import commands
from veto_core import __version__
from veto_core.errors import BadInput, WorkFailed, suggest


class _Commands(click.Group):
    """`verify-audit` is `command` in `commands/verify_audit.py`; `import` is in `import_.py`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        modules = _modules()
        if cmd_name not in modules:
            ctx.fail(f'There is no command "{cmd_name}". {suggest(cmd_name, modules)}')
        command: click.Command = import_module(f"{commands.__name__}.{modules[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        words = [*ctx.args]
        try:
            return super().invoke(ctx)
        except (BadInput, WorkFailed) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, BadInput) else 1)
        except KeyboardInterrupt:
            again = "the same command" + " without --redo" * ("--redo" in words)
            click.echo(f"\nStopped. Nothing is lost: {again} goes on from here.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"Error: {place}{error.strerror or error}.", err=True)
            ctx.exit(1)


def _modules() -> dict[str, str]:
    names = (module.name for module in pkgutil.iter_modules(commands.__path__))
    return {name.rstrip("_").replace("_", "-"): name for name in names}


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="vetobench")
def cli() -> None:
    """Choose the gate in front of an agent's tool calls, and defend the choice with numbers.

    Exit status: 0 done, 1 a check or part of the work failed, 2 bad input.
    """
