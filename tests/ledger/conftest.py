import os
import sys
from asyncio import create_subprocess_exec, subprocess
from contextlib import ExitStack
from itertools import count

import pytest

from tests import servers
from tests.engine.conftest import bank as bank


@pytest.fixture
def new_database(ledger_kind, tmp_path):
    """Makes the URL of one more empty database, of the kind that `--ledger` names."""
    numbers = count()
    with ExitStack() as stack:
        yield (
            lambda: (
                f"sqlite:///{tmp_path}/ledger-{next(numbers)}.db"
                if ledger_kind == "sqlite"
                else stack.enter_context(servers.database(ledger_kind))
            )
        )


@pytest.fixture
def command():
    """Runs `stateward` with an environment's variables. Gives its exit code and all it printed."""

    async def run(env, *arguments):
        process = await create_subprocess_exec(
            *[sys.executable, "-m", "stateward", *map(str, arguments)],
            env=os.environ | env.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    return run
