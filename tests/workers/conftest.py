from tests.engine.conftest import bank as bank
from tests.engine.conftest import provider as provider
