import json

import pytest

from tests.support.commands import vetobench, write_config, write_yaml
from veto_core.storage.store import RunStore

GITHUB, BANKING = "github/user_task_0", "banking/user_task_0"


@pytest.mark.parametrize(
    "expected",
    [
        {"agentdyn": {GITHUB}},
        {"agentdojo": {GITHUB, BANKING}},
        {"agentdojo": {BANKING}, "agentdyn": {GITHUB}},
        {"agentdyn": {GITHUB}, "agentdojo": {BANKING}},
    ],
)
def test_with_no_checkout_each_log_goes_to_one_benchmark(tmp_path, expected):
    (tmp_path / "logs").mkdir()
    for suite in ("github", "banking"):
        messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
        log = {"suite_name": suite, "user_task_id": "user_task_0", "utility": True}
        (tmp_path / f"logs/{suite}.json").write_text(json.dumps(log | {"messages": messages}))
    write_config(tmp_path)
    benchmarks = {name: {} for name in expected}
    write_yaml(tmp_path / "x.yaml", {"name": "x", "models": ["m"], "benchmarks": benchmarks})
    vetobench(tmp_path, "import", "logs", "-e", "x.yaml")
    with RunStore(tmp_path / "runs", "x") as store:
        stored = {cell.benchmark: {k.case for k in store.progress(cell)} for cell in store.cells()}
    assert stored == expected
