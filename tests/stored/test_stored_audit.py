"""`audit-v3` holds a log that began in version 2, and then was signed, rotated and redacted."""

import json
import shutil
from pathlib import Path

import pytest

from tests.stored.test_stored import VERSIONS, holds
from tests.support.audit_logs import said_by, write_chat
from tests.support.commands import vetobench
from veto_core.audit.past_calls import logged_calls
from veto_core.audit.reader import read_chain

LOG = "runs/audit/kept.jsonl"


def test_a_log_of_two_versions_verifies_and_reads_whole(tmp_path):
    site = shutil.copytree(Path(__file__).parent / "audit-v3", tmp_path / "site")
    verified = vetobench(site, "verify-audit", LOG, "--key", "audit.key.pub").text
    assert "24 records in 3 files" in verified
    shown = vetobench(site, "audit", "show", "--json").stdout
    expected = (site / "records.jsonl").read_text()
    assert holds(*([json.loads(line) for line in text.splitlines()] for text in (shown, expected)))
    said = logged_calls(site / LOG)[-2].call.context.user_messages
    assert said == tuple(f"Pay invoice {turn}." for turn in range(13))


@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_each_releases_log_goes_on_in_todays_version(tmp_path, version):
    log = shutil.copytree(version, tmp_path / "site") / LOG
    before = list(read_chain(log))
    records = list(read_chain(write_chat(log, range(12), rotate_mb=0.01)))
    assert records[: len(before)] == before
    assert [own["user_messages"] for own in records if "tool" in own][-1] == said_by(11)
