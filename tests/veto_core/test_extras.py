import sys

import pytest

from veto_core.errors import BadInput
from veto_core.extras import require_extra


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").touch()
    (tmp_path / "mere_folder").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_an_installed_module_is_found_without_being_imported(site):
    assert require_extra("train", ["slow_to_load"], "Training") == [site / "slow_to_load.py"]
    assert "slow_to_load" not in sys.modules


@pytest.mark.parametrize("module", ["not_there", "mere_folder"])
def test_the_error_names_the_missing_module_and_its_extra(site, module):
    with pytest.raises(BadInput, match=rf"^Training needs {module},.*pip install '\.\[train\]'"):
        require_extra("train", ["slow_to_load", module], "Training")
