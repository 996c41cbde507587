import pytest

from stateward.client import Client
from stateward.client.link import Link
from stateward.ledger.store import Ledger
from stateward.testing.environment import isolated_settings


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(isolated_settings(tmp_path))
    yield ledger
    ledger.close()


@pytest.fixture
def client(ledger, tmp_path):
    """A client with no Temporal server, which memory does not need."""
    return Client(Link(isolated_settings(tmp_path), ledger, None))
