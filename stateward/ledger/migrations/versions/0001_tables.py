"""The tables of runs, writes and notices."""

import sqlalchemy as sa
from alembic import op

from stateward.ledger.columns import BYTES, NAME, SERIAL
from stateward.ledger.migrate import create

revision = "0001"
down_revision = None

tables = sa.MetaData()
sa.Table(
    "stateward_meta",
    tables,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("value", NAME, nullable=False),
)
sa.Table(
    "stateward_workers",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("task_queue", NAME, primary_key=True),
    sa.Column("polling", sa.Boolean, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
)
sa.Table(
    "stateward_definitions",
    tables,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("task_queue", NAME, nullable=False),
    sa.Column("body", BYTES, nullable=False),
)
sa.Table(
    "stateward_runs",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("workflow", NAME, nullable=False),
    sa.Column("task_queue", NAME, nullable=False),
    sa.Column("requester", NAME, nullable=False),
    sa.Column("tenant", NAME),
    sa.Column("parent", NAME),
    sa.Column("session", NAME),
    sa.Column("input_digest", NAME, nullable=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("status", NAME, nullable=False),
    sa.Column("state", NAME, nullable=False),
    sa.Column("visit", sa.Integer, nullable=False),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("restored_at", sa.Double),
    sa.Column("erased_at", sa.Double),
    sa.Column("memo", BYTES, nullable=False),
    sa.Index("stateward_runs_by_age", "created_at"),
    sa.Index("stateward_runs_by_end", "erased_at", "ended_at"),
    sa.Index("stateward_runs_by_parent", "parent"),
    sa.Index("stateward_runs_by_session", "session"),
    sa.Index("stateward_runs_by_status", "status", "created_at"),
)
sa.Table(
    "stateward_checkpoints",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("visit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", NAME, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("body", BYTES, nullable=False),
)
sa.Table(
    "stateward_steps",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("place", NAME, primary_key=True),
    sa.Column("visit", sa.Integer, nullable=False),
    sa.Column("parent", NAME, nullable=False),
    sa.Column("thread", NAME),
    sa.Column("position", sa.Integer),
    sa.Column("kind", NAME, nullable=False),
    sa.Column("name", NAME, nullable=False),
    sa.Column("occurrence", sa.Integer, nullable=False),
    sa.Column("digest", NAME, nullable=False),
    sa.Column("status", NAME, nullable=False),
    sa.Column("void", sa.Boolean, nullable=False),
    sa.Column("key", NAME),
    sa.Column("cause", NAME),
    sa.Column("created", sa.Integer, nullable=False),
    sa.Column("finished", sa.Integer),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("input", BYTES),
    sa.Column("result", BYTES),
    sa.Column("memo", BYTES, nullable=False),
    sa.Index("stateward_steps_by_parent", "run", "visit", "parent"),
    sa.Index("stateward_steps_by_status", "run", "status"),
    sa.Index("stateward_steps_by_thread", "thread", "position", unique=True),
)
sa.Table(
    "stateward_effects",
    tables,
    sa.Column("key", NAME, primary_key=True),
    sa.Column("slot", NAME, nullable=False),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("effect", NAME, nullable=False),
    sa.Column("run", NAME, nullable=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("identity", NAME, nullable=False),
    sa.Column("undoes", NAME),
    sa.Column("phase", NAME, nullable=False),
    sa.Column("confirmed", sa.Integer),
    sa.Column("body", BYTES, nullable=False),
    sa.Index("stateward_effects_by_run", "run"),
    sa.Index("stateward_effects_by_slot", "slot", "generation", unique=True),
)
sa.Table(
    "stateward_leases",
    tables,
    sa.Column("target", NAME, primary_key=True),
    sa.Column("run", NAME, nullable=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("token", NAME, nullable=False),
    sa.Index("stateward_leases_by_run", "run", "place"),
)
sa.Table(
    "stateward_requests",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("run", NAME, nullable=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("workflow", NAME, nullable=False),
    sa.Column("tenant", NAME),
    sa.Column("kind", NAME, nullable=False),
    sa.Column("name", NAME, nullable=False),
    sa.Column("role", NAME),
    sa.Column("digest", NAME, nullable=False),
    sa.Column("status", NAME, nullable=False),
    sa.Column("opened_at", sa.Double, nullable=False),
    sa.Column("deadline", sa.Double, nullable=False),
    sa.Column("escalate_to", NAME),
    sa.Column("escalates_at", sa.Double),
    sa.Column("decided_at", sa.Double),
    sa.Column("body", BYTES, nullable=False),
    sa.Column("votes", BYTES, nullable=False),
    sa.Index("stateward_requests_by_run", "run", "place"),
    sa.Index("stateward_requests_by_status", "status", "deadline"),
)
sa.Table(
    "stateward_letters",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("run", NAME, nullable=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("workflow", NAME, nullable=False),
    sa.Column("tenant", NAME),
    sa.Column("error_class", NAME, nullable=False),
    sa.Column("status", NAME, nullable=False),
    sa.Column("opened_at", sa.Double, nullable=False),
    sa.Column("closed_at", sa.Double),
    sa.Column("closed_by", NAME),
    sa.Column("body", BYTES, nullable=False),
    sa.Index("stateward_letters_by_run", "run", "status"),
    sa.Index("stateward_letters_by_status", "status", "opened_at"),
)
sa.Table(
    "stateward_signals",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("id", NAME, primary_key=True),
    sa.Column("kind", NAME, nullable=False),
    sa.Column("subject", NAME, nullable=False),
    sa.Column("status", NAME, nullable=False),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Column("payload", BYTES),
    sa.Column("answer", BYTES),
    sa.Index("stateward_signals_by_status", "status", "run"),
    sa.Index("stateward_signals_by_subject", "run", "kind", "subject"),
)
sa.Table(
    "stateward_journal",
    tables,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("run", NAME, nullable=False),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", NAME, nullable=False),
    sa.Column("outcome", NAME, nullable=False),
    sa.Column("owner", NAME, nullable=False),
    sa.Column("state", NAME, nullable=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("input_tokens", sa.Integer),
    sa.Column("output_tokens", sa.Integer),
    sa.Column("dollars", sa.Double),
    sa.Column("body", BYTES, nullable=False),
    sa.Index("stateward_journal_by_run", "run", "seq", unique=True),
)
sa.Table(
    "stateward_files",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("digest", NAME, primary_key=True),
    sa.Column("base64", BYTES, nullable=False),
)
sa.Table(
    "stateward_threads",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("start", sa.Integer, nullable=False),
    sa.Column("cap", sa.Integer),
    sa.Column("base", NAME),
    sa.Column("base_end", sa.Integer, nullable=False),
    sa.Column("summary", BYTES),
)
sa.Table(
    "stateward_sessions",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("life", NAME, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("requesters", BYTES, nullable=False),
)
sa.Table(
    "stateward_shared",
    tables,
    sa.Column("scope", NAME, primary_key=True),
    sa.Column("name", NAME, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("value", BYTES),
)
sa.Table(
    "stateward_budgets",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("grant", BYTES, nullable=False),
    sa.Column("limits", BYTES, nullable=False),
    sa.Column("spent", BYTES, nullable=False),
)
sa.Table(
    "stateward_chunks",
    tables,
    sa.Column("run", NAME, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("place", NAME, nullable=False),
    sa.Column("text", BYTES),
)
sa.Table(
    "stateward_cache",
    tables,
    sa.Column("key", NAME, primary_key=True),
    sa.Column("run", NAME, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("value", BYTES),
    sa.Index("stateward_cache_by_expiry", "expires_at"),
    sa.Index("stateward_cache_by_run", "run"),
)
sa.Table(
    "stateward_watches",
    tables,
    sa.Column("subject", NAME, primary_key=True),
    sa.Column("task_queue", NAME, nullable=False),
    sa.Column("told", sa.Integer, nullable=False),
    sa.Column("escalated", sa.Boolean, nullable=False),
    sa.Column("due_at", sa.Double),
    sa.Index("stateward_watches_by_time", "task_queue", "due_at"),
)
sa.Table(
    "stateward_notices",
    tables,
    sa.Column("subject", NAME, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("channel", NAME, primary_key=True),
    sa.Column("task_queue", NAME, nullable=False),
    sa.Column("event", NAME, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Index("stateward_notices_by_time", "task_queue", "channel", "due_at"),
)


def upgrade() -> None:
    create(op.get_bind(), tables)
