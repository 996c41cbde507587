"""Looking at a ledger and at Temporal as someone who has the disks, and no keys, would."""

import os
import subprocess
import zlib
from contextlib import suppress

from sqlalchemy import MetaData

from stateward.testing.environment import environment


def moved(env, url, **settings):
    """The same deployment, with its keys and task queue, on another database."""
    address = env.temporal.service_client.config.target_host
    settings |= {"database_url": url, "task_queue": env.settings.task_queue}
    return environment(address, env.settings.home, **settings)


async def stored(env):
    """Every value of every table, unpacked where that takes no key. On SQLite, the files too."""

    def read(tx):
        tables = MetaData()
        tables.reflect(tx.connection)
        rows = [
            row for each in tables.sorted_tables for row in tx.connection.execute(each.select())
        ]
        return b"\n".join(_unpacked(value) for row in rows for value in row)

    # By another process, since closing a file here would release this one's locks on it.
    files = subprocess.check_output(["cat", os.devnull, *env.settings.home.glob("ledger.db*")])
    return await env.client._link.ledger.read(read) + files


def _unpacked(value):
    with suppress(TypeError, zlib.error):
        return zlib.decompress(value[1:])
    return value if isinstance(value, bytes) else str(value).encode()
