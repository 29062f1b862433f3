"""The cluster's files, and fake programs to run its scripts against. No cluster is ever asked."""

import os
import sys

from tests.support.commands import REPOSITORY

MANIFESTS = REPOSITORY / "deploy/openshift"


def agent_models():
    """By served name: the model's id, its parser and its further arguments."""
    rows = [line.split() for line in (MANIFESTS / "agent-models.txt").read_text().splitlines()]
    return {row[0]: (row[1], row[2], row[3:]) for row in rows if row and row[0][0] != "#"}


def option(arguments, name):
    """Its last value, which is the one that counts."""
    return [arguments[i + 1] for i, word in enumerate(arguments) if word == name][-1]


def with_fake(folder, name, source):
    """A bare environment in which the program `name` is this Python source."""
    (program := folder / name).write_text(f"#!{sys.executable} -S\n{source}")
    program.chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder / "new/home")}
