from functools import partial

import pytest

from stateward import testing


@pytest.fixture
def drill(stateward_server):
    return partial(testing.drill, server=stateward_server)


@pytest.fixture
def replay(stateward_server):
    return partial(testing.replay, server=stateward_server)
