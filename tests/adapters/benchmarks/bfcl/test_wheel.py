import hashlib
import os
import zipfile

import pytest

from adapters.benchmarks.bfcl.catalog import Catalog
from adapters.benchmarks.bfcl.wheel import Wheel
from tests.support.bfcl import checkout_files
from veto_core.errors import BadInput, WorkFailed


@pytest.fixture
def sha256(tmp_path, monkeypatch):
    """Of the one wheel that pip can find. It requires a package that pip cannot."""
    path = tmp_path / "bfcl_eval-1.0-py3-none-any.whl"
    metadata = "Metadata-Version: 2.1\nName: bfcl-eval\nVersion: 1.0\nRequires-Dist: heavy\n"
    info = {"METADATA": metadata, "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n"}
    files = checkout_files() | {f"bfcl_eval-1.0.dist-info/{k}": text for k, text in info.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_it_takes_the_wheels_files_and_none_of_its_requirements(tmp_path, sha256):
    root = Wheel("1.0", sha256).unpack(tmp_path / "third_party")
    assert len(Catalog(root).queries) == 4
    assert Wheel("1.0", sha256).unpack(tmp_path / "third_party") == root
    with pytest.raises(BadInput, match="Move it away"):
        Wheel("2.0", sha256).unpack(tmp_path / "third_party")


@pytest.mark.parametrize(("version", "words"), [("1.0", "SHA-256"), ("2.0", "could not fetch")])
def test_a_wrong_or_missing_wheel_leaves_nothing_behind(tmp_path, sha256, version, words):
    with pytest.raises(WorkFailed, match=words):
        Wheel(version, sha256[::-1]).unpack(tmp_path / "third_party")
    assert list((tmp_path / "third_party").iterdir()) == []
