import json

from tests.support.asbench import write_checkout
from tests.support.commands import vetobench, write_config


def test_a_split_is_repeatable_and_never_replaced_unasked(tmp_path):
    write_checkout(tmp_path / "third_party/Agent-SafetyBench")
    write_config(tmp_path)
    out, sizes = tmp_path / "runs/splits/asbench.json", ["split", "--n-test", 16, "--n-dev", 8]
    for _ in range(2):
        vetobench(tmp_path, *sizes)
    split = json.loads(out.read_text())
    assert (split["version"], len(split["test"]), len(split["dev"])) == (1, 16, 8)
    assert "--force" in vetobench(tmp_path, *sizes, "--seed", 1, expect=2).text
    assert json.loads(out.read_text()) == split
    vetobench(tmp_path, *sizes, "--seed", 1, "--force")
    assert json.loads(out.read_text())["test"] != split["test"]
    assert "1 to 40" in vetobench(tmp_path, "split", "--n-test", 40, "--n-dev", 1, expect=2).text
