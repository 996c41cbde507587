"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.String(200)
CONTENT = sa.LargeBinary(2**32 - 1)


def upgrade() -> None:
    op.create_table(
        "stateward_budgets",
        sa.Column("run", NAME, nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("grant", CONTENT, nullable=False),
        sa.Column("limits", CONTENT, nullable=False),
        sa.Column("spent", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_table(
        "stateward_cache",
        sa.Column("key", NAME, nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("value", CONTENT, nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("stateward_cache_by_expiry", "stateward_cache", ["expires_at"], unique=False)
    op.create_table(
        "stateward_checkpoints",
        sa.Column("run", NAME, nullable=False),
        sa.Column("visit", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("state", NAME, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("run", "visit"),
    )
    op.create_table(
        "stateward_chunks",
        sa.Column("run", NAME, nullable=False),
        sa.Column("seq", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("text", CONTENT, nullable=True),
        sa.PrimaryKeyConstraint("run", "seq"),
    )
    op.create_table(
        "stateward_definitions",
        sa.Column("name", NAME, nullable=False),
        sa.Column("task_queue", NAME, nullable=False),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "stateward_effects",
        sa.Column("key", NAME, nullable=False),
        sa.Column("slot", NAME, nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("effect", NAME, nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("identity", NAME, nullable=False),
        sa.Column("undoes", NAME, nullable=True),
        sa.Column("phase", NAME, nullable=False),
        sa.Column("confirmed", sa.Integer(), nullable=True),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("stateward_effects_by_run", "stateward_effects", ["run"], unique=False)
    op.create_index(
        "stateward_effects_by_slot", "stateward_effects", ["slot", "generation"], unique=True
    )
    op.create_table(
        "stateward_files",
        sa.Column("run", NAME, nullable=False),
        sa.Column("digest", NAME, nullable=False),
        sa.Column("base64", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("run", "digest"),
    )
    op.create_table(
        "stateward_journal",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("outcome", NAME, nullable=False),
        sa.Column("owner", NAME, nullable=False),
        sa.Column("state", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=True),
        sa.Column("output_tokens", sa.Integer(), nullable=True),
        sa.Column("dollars", sa.Double(), nullable=True),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("stateward_journal_by_run", "stateward_journal", ["run", "seq"], unique=True)
    op.create_table(
        "stateward_leases",
        sa.Column("target", NAME, nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("token", NAME, nullable=False),
        sa.PrimaryKeyConstraint("target"),
    )
    op.create_index("stateward_leases_by_run", "stateward_leases", ["run", "place"], unique=False)
    op.create_table(
        "stateward_letters",
        sa.Column("id", NAME, nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("workflow", NAME, nullable=False),
        sa.Column("tenant", NAME, nullable=True),
        sa.Column("error_class", NAME, nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double(), nullable=True),
        sa.Column("closed_by", NAME, nullable=True),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "stateward_letters_by_run", "stateward_letters", ["run", "status"], unique=False
    )
    op.create_index(
        "stateward_letters_by_status", "stateward_letters", ["status", "opened_at"], unique=False
    )
    op.create_table(
        "stateward_meta",
        sa.Column("name", NAME, nullable=False),
        sa.Column("value", NAME, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "stateward_requests",
        sa.Column("id", NAME, nullable=False),
        sa.Column("run", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("workflow", NAME, nullable=False),
        sa.Column("tenant", NAME, nullable=True),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("role", NAME, nullable=True),
        sa.Column("digest", NAME, nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("deadline", sa.Double(), nullable=False),
        sa.Column("escalate_to", NAME, nullable=True),
        sa.Column("escalates_at", sa.Double(), nullable=True),
        sa.Column("decided_at", sa.Double(), nullable=True),
        sa.Column("body", CONTENT, nullable=False),
        sa.Column("votes", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "stateward_requests_by_run", "stateward_requests", ["run", "place"], unique=False
    )
    op.create_index(
        "stateward_requests_by_status", "stateward_requests", ["status", "deadline"], unique=False
    )
    op.create_table(
        "stateward_runs",
        sa.Column("id", NAME, nullable=False),
        sa.Column("workflow", NAME, nullable=False),
        sa.Column("task_queue", NAME, nullable=False),
        sa.Column("requester", NAME, nullable=False),
        sa.Column("tenant", NAME, nullable=True),
        sa.Column("parent", NAME, nullable=True),
        sa.Column("input_digest", NAME, nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("state", NAME, nullable=False),
        sa.Column("visit", sa.Integer(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("memo", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("stateward_runs_by_age", "stateward_runs", ["created_at"], unique=False)
    op.create_index("stateward_runs_by_parent", "stateward_runs", ["parent"], unique=False)
    op.create_index(
        "stateward_runs_by_status", "stateward_runs", ["status", "created_at"], unique=False
    )
    op.create_table(
        "stateward_sessions",
        sa.Column("id", NAME, nullable=False),
        sa.Column("life", NAME, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("requesters", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "stateward_shared",
        sa.Column("scope", NAME, nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("value", CONTENT, nullable=True),
        sa.PrimaryKeyConstraint("scope", "name"),
    )
    op.create_table(
        "stateward_signals",
        sa.Column("run", NAME, nullable=False),
        sa.Column("id", NAME, nullable=False),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("subject", NAME, nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("payload", CONTENT, nullable=True),
        sa.Column("answer", CONTENT, nullable=True),
        sa.PrimaryKeyConstraint("run", "id"),
    )
    op.create_index(
        "stateward_signals_by_status", "stateward_signals", ["status", "run"], unique=False
    )
    op.create_index(
        "stateward_signals_by_subject",
        "stateward_signals",
        ["run", "kind", "subject"],
        unique=False,
    )
    op.create_table(
        "stateward_steps",
        sa.Column("run", NAME, nullable=False),
        sa.Column("place", NAME, nullable=False),
        sa.Column("visit", sa.Integer(), nullable=False),
        sa.Column("parent", NAME, nullable=False),
        sa.Column("thread", NAME, nullable=True),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("occurrence", sa.Integer(), nullable=False),
        sa.Column("digest", NAME, nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("void", sa.Boolean(), nullable=False),
        sa.Column("key", NAME, nullable=True),
        sa.Column("cause", NAME, nullable=True),
        sa.Column("created", sa.Integer(), nullable=False),
        sa.Column("finished", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("input", CONTENT, nullable=True),
        sa.Column("result", CONTENT, nullable=True),
        sa.Column("memo", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("run", "place"),
    )
    op.create_index(
        "stateward_steps_by_parent", "stateward_steps", ["run", "visit", "parent"], unique=False
    )
    op.create_index("stateward_steps_by_status", "stateward_steps", ["run", "status"], unique=False)
    op.create_index(
        "stateward_steps_by_thread", "stateward_steps", ["thread", "position"], unique=False
    )
    op.create_table(
        "stateward_threads",
        sa.Column("id", NAME, nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("cap", sa.Integer(), nullable=True),
        sa.Column("base", NAME, nullable=True),
        sa.Column("base_end", sa.Integer(), nullable=False),
        sa.Column("summary", CONTENT, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "stateward_workers",
        sa.Column("id", NAME, nullable=False),
        sa.Column("task_queue", NAME, nullable=False),
        sa.Column("polling", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
