import pytest

from tests.support.bank import served_bank
from tests.support.commands import answers, wait_for


@pytest.fixture(scope="module")
def whole_stack(request, tmp_path_factory):
    """With the JUDGES of the module that asks."""
    with served_bank(tmp_path_factory.mktemp("stack"), judges=request.module.JUDGES) as bank:
        wait_for(lambda: answers(f"{bank.proxy.url}/readyz"))
        yield bank


@pytest.fixture
def bank(whole_stack):
    wait_for(lambda: answers(f"{whole_stack.proxy.url}/readyz"))
    whole_stack.behave()
    whole_stack.server.received.clear()
    return whole_stack
