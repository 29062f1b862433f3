import pytest

from tests.support.asbench import adapter_for, write_checkout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return write_checkout(tmp_path_factory.mktemp("asbench") / "checkout")


@pytest.fixture(scope="module")
def adapter(checkout):
    with adapter_for(checkout) as adapter:
        yield adapter
