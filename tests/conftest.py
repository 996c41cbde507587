import pytest


@pytest.fixture
def env(stateward_env):
    return stateward_env
