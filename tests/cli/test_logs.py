import json
import logging

import pytest
import structlog

from stateward import Settings
from stateward.workers.logs import configure_logs


@pytest.fixture
def logs(capsys, folder, monkeypatch):
    root, level = logging.getLogger(), logging.getLogger().level

    def configure(**settings):
        monkeypatch.setattr(root, "handlers", [])
        configure_logs(Settings(**settings))
        return structlog.get_logger("stateward")

    yield configure
    monkeypatch.undo()
    structlog.reset_defaults()
    root.setLevel(level)


def test_no_text_can_forge_a_line_or_reach_the_terminal(logs, capsys):
    logs().info("one\n2026 error forged", error="\x1b[2J\ud800\ntwo")
    out, err = capsys.readouterr()
    assert out == ""
    assert len([line for line in err.splitlines() if not line.startswith(" ")]) == 1
    assert err.replace("\n", "").isprintable()


def test_a_traceback_has_no_local_variables(logs, capsys):
    log, secret = logs(), "s3" + "cret"
    try:
        raise ValueError(len(secret))
    except ValueError:
        log.exception("unexpected error")
    err = capsys.readouterr().err
    assert "ValueError: 6" in err
    assert secret not in err


def test_a_tools_own_logging_carries_its_run_and_obeys_the_level(logs, capsys):
    log = logs(log_format="json", log_level="warning")
    with structlog.contextvars.bound_contextvars(run="r", state="s", call="c"):
        log.info("quiet")
        logging.getLogger("shop").warning("low on %s", "tea")
    entry = json.loads(capsys.readouterr().err)
    assert [entry[key] for key in ("event", "run", "state", "call")] == [
        "low on tea",
        "r",
        "s",
        "c",
    ]
