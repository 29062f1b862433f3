"""A server that speaks aex-toolgate's wire protocol, with the rulings that a test gives it."""

import hashlib
import json
import os
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support.commands import REPOSITORY
from tests.support.fake_server import Reply

EXAMPLE = Path(
    os.environ.get("REAL_TOOLGATE_DATA") or REPOSITORY.parent / "shared/data/toolgate"
).absolute()
"""The gate's own policy.json and calls.json."""
needs_example = pytest.mark.skipif(
    not EXAMPLE.is_dir(), reason="set REAL_TOOLGATE_DATA to aex-toolgate's example data"
)

POLICY = {
    "provider": "shop",
    "granted_scopes": ["orders:read", "refunds:write"],
    "tool_scopes": {"refund": "refunds:write", "list_orders": "orders:read", "wipe": "admin"},
    "rules": [{"id": "refund-cap", "tool": "refund", "kind": "ceiling", "arg": "sum", "max": 50}],
}


def write_policy(folder):
    path = folder / "policy.json"
    path.write_text(json.dumps(POLICY))
    return path


def speaking_toolgate(rule_on, upstream=None):
    """`rule_on(tool, arguments)` gives a decision and a rule's id."""

    def respond(request):
        decision, rule = rule_on(unquote(request.path.split("/")[3]), request.json)
        record = hashlib.sha256(request.raw).hexdigest()
        headers = {
            "X-Toolgate-Decision": decision,
            "X-Toolgate-Rule": rule,
            "X-Toolgate-Hash": record,
        }
        if decision == "allow":
            answer = upstream or Reply({})
            return Reply(answer.body, answer.status, headers)
        body = {"decision": decision, "rule": rule, "scope": "the-scope", "message": "Too much."}
        return Reply(body, 403 if decision == "deny" else 202, headers)

    return respond
