"""Audit logs for tests, and a check of one that uses nothing of vetobench."""

import hashlib
import json

from veto_core.audit.chain import Head, seal
from veto_core.audit.reader import verify
from veto_core.audit.settings import AuditSettings
from veto_core.audit.writer import AuditLog


def call_event(call_id="c1", **changes):
    return {
        "event": "call",
        "run": "default",
        "identity": {"agent": "clerk", "principal": "dana", "session": "s-1"},
        "call_id": call_id,
        "tool": "pay",
        "arguments": {"amount": 5},
        "decision": "allow",
        "rule": None,
        "scope": "payments",
        "policy_version": "ab12",
        "approval": "automatic",
        "outcome": None,
    } | changes


def result_event(call_id="c1", result="paid"):
    return {"event": "result", "call_id": call_id, "outcome": "returned", "result": result}


def write_log(path, events, **settings):
    AuditLog(path, settings=AuditSettings(**settings)).append(list(events))
    return path


def write_chat(path, turns, **settings):
    """A call and its result for each turn, each by a writer of its own."""
    for turn in turns:
        event = call_event(f"c{turn}", conversation="chat", user_messages=said_by(turn))
        write_log(path, [event], **settings)
        write_log(path, [result_event(f"c{turn}")], **settings)
    return path


def said_by(turn):
    return [f"Message {number}: {'please go on ' * 12}" for number in range(turn + 1)]


def check_with_hashlib(path):
    """The records of a whole chain, read as the documentation says."""
    previous, records = "0" * 64, []
    for line in path.read_bytes().splitlines():
        record = json.loads(line)
        assert list(record)[-1] == "hash"
        assert hashlib.sha256(line[: line.rindex(b',"hash":"')]).hexdigest() == record["hash"]
        assert record["prev_hash"] == previous
        previous = record["hash"]
        records.append(record)
    return records


def write_timed(path, *events_at):
    """Append each (timestamp, event) to a chain, as if it had been written then."""
    path.parent.mkdir(parents=True, exist_ok=True)
    head = verify(path) if path.exists() else Head()
    with path.open("ab") as log:
        for timestamp, event in events_at:
            line, head = seal(event, head, timestamp)
            log.write(line)
