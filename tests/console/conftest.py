import pytest

from tests.console.office import open_office


@pytest.fixture
async def office(env):
    async with open_office(env) as made:
        yield made
