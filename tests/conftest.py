import gc

import pytest

from stateward.testing.environment import environment
from tests import servers


def pytest_addoption(parser):
    kinds = ["sqlite", *servers.VARIABLES]
    parser.addoption("--ledger", choices=kinds, default="sqlite", help="The database of `env`.")


@pytest.fixture
def ledger_kind(request):
    return request.config.getoption("--ledger")


@pytest.fixture
def database_url(ledger_kind):
    """An empty database of the kind that `--ledger` names. None stands for the home's SQLite."""
    if ledger_kind == "sqlite":
        yield None
    else:
        with servers.database(ledger_kind) as url:
            yield url


@pytest.fixture
async def env(stateward_server, tmp_path, database_url):
    async with environment(
        stateward_server, tmp_path / "stateward", database_url=database_url
    ) as e:
        yield e


def pytest_collection_finish():
    """A full collection of all that the tests import can outlast Temporal's deadlock detector."""
    gc.collect()
    gc.freeze()
