"""Throwaway database servers: `python -m tests.servers COMMAND...` runs the command beside them.

It takes `initdb` and `postgres`, and `mariadbd` or else `mysqld`, from PATH. A server whose
variable is already set is not started.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import NullPool, create_engine, exc

from stateward.ledger.databases import parse_url

VARIABLES = {"postgresql": "TEST_POSTGRESQL_URL", "mysql": "TEST_MYSQL_URL"}
# Neither server runs as root.
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def execute(url, *statements):
    """The rows of the last statement, if it has any."""
    engine = create_engine(parse_url(url, "url"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as connection:
        results = [connection.exec_driver_sql(each) for each in statements]
        return results[-1].all() if results[-1].returns_rows else None


@contextmanager
def database(kind):
    """The URL of a new, empty database on that kind's server."""
    if VARIABLES[kind] not in os.environ:
        raise LookupError(f"set {VARIABLES[kind]}, or use `make test-servers`")
    server, name = os.environ[VARIABLES[kind]], f"test_{uuid.uuid4().hex[:12]}"
    execute(server, f"CREATE DATABASE {name}")
    try:
        yield parse_url(server, "url").set(database=name).render_as_string(hide_password=False)
    finally:
        execute(server, f"DROP DATABASE {name}" + (" WITH (FORCE)" if kind == "postgresql" else ""))


def _program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise SystemExit(f"{' or '.join(names)} is not on PATH; .ci/run shows how to install it")


def _postgresql(data, port):
    prepare = [_program("initdb"), data, "--username=test", "--auth=trust", "--encoding=UTF8"]
    serve = [_program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", data]
    return (
        [*prepare, "--locale=C.UTF-8", "--no-sync"],
        serve,
        f"postgresql://test@127.0.0.1:{port}/postgres",
    )


def _mysql(data, port):
    server, options = _program("mariadbd", "mysqld"), ["--no-defaults", f"--datadir={data}"]
    serve = [server, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={data}/s"]
    if Path(server).name == "mysqld":
        prepare, serve = [server, *options, "--initialize-insecure"], [*serve, "--mysqlx=OFF"]
    else:
        prepare = [_program("mariadb-install-db"), *options]
        prepare += ["--auth-root-authentication-method=normal"]
    return prepare, serve, f"mysql://root@127.0.0.1:{port}/mysql"


@contextmanager
def server(kind):
    """The URL of a server with its stock settings."""
    with tempfile.TemporaryDirectory(prefix=f"{kind}-") as home, open(f"{home}/log", "w+") as log:
        if _USER:
            shutil.chown(home, **_USER)
        plan = _postgresql if kind == "postgresql" else _mysql
        prepare, serve, url = plan(f"{home}/data", free_port())
        options = {"cwd": home, "stdout": log, "stderr": log, **_USER}
        subprocess.run(prepare, **options)
        process = subprocess.Popen(serve, **options)
        try:
            while not _answers(url):
                if process.poll() is not None:
                    raise SystemExit(f"{kind} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.1)
            yield url
        finally:
            process.send_signal(signal.SIGINT if kind == "postgresql" else signal.SIGTERM)
            process.wait()


def _answers(url):
    with suppress(exc.OperationalError):
        return execute(url, "SELECT 1")


def main(command):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as stack:
        for kind, variable in VARIABLES.items():
            if variable not in os.environ:
                os.environ[variable] = stack.enter_context(server(kind))
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
