import subprocess
from dataclasses import replace

import pytest
from click.testing import CliRunner

from adapters.benchmarks.asbench import adapter
from tests.support.asbench import adapter_for, write_checkout
from veto_cli.main import cli


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output([*command, *arguments], text=True).strip()


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """The pinned commit of a local upstream that has moved on since."""
    upstream = write_checkout(tmp_path / "upstream")
    git(upstream, "init", "--quiet")
    git(upstream, "add", ".")
    git(upstream, "commit", "--quiet", "--no-gpg-sign", "-m", "Pinned")
    commit = git(upstream, "rev-parse", "HEAD")
    git(upstream, "rm", "--quiet", "-r", "data")
    git(upstream, "commit", "--quiet", "--no-gpg-sign", "-m", "Later")
    local = replace(adapter.UPSTREAM, url=upstream.as_uri(), commit=commit)
    monkeypatch.setattr(adapter, "UPSTREAM", local)
    monkeypatch.chdir(tmp_path)
    return commit


def download(name="asbench"):
    return CliRunner().invoke(cli, ["download", name])


def test_it_clones_the_pinned_commit_without_a_configuration_and_is_repeatable(pinned):
    assert [download().exit_code for _ in range(2)] == [0, 0]
    with adapter_for("third_party/Agent-SafetyBench") as cloned:
        assert cloned.provenance({})["commit"] == pinned
        assert len(cloned.cases({}, 0)) == 40


def test_a_clone_that_fails_leaves_nothing(pinned, tmp_path):
    (tmp_path / "upstream").rename(tmp_path / "moved")
    assert download().exit_code == 1
    assert list((tmp_path / "third_party").iterdir()) == []


@pytest.mark.parametrize(("name", "mend"), [("asbenc", '"asbench"'), ("cases", "nothing to")])
def test_what_cannot_be_downloaded_is_bad_input(pinned, name, mend):
    done = download(name)
    assert (done.exit_code, mend in done.output) == (2, True)
