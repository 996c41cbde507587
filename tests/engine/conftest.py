import pytest

from tests.engine.bank import Bank
from tests.models.provider import Provider


@pytest.fixture
def bank():
    with Bank() as bank:
        yield bank


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        provider.point(monkeypatch)
        yield provider
