"""Notices."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.String(200)


def upgrade() -> None:
    op.create_table(
        "stateward_watches",
        sa.Column("subject", NAME, nullable=False),
        sa.Column("task_queue", NAME, nullable=False),
        sa.Column("told", sa.Integer(), nullable=False),
        sa.Column("escalated", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("subject"),
    )
    op.create_index("stateward_watches_by_time", "stateward_watches", ["task_queue", "due_at"])
    op.create_table(
        "stateward_notices",
        sa.Column("subject", NAME, nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("channel", NAME, nullable=False),
        sa.Column("task_queue", NAME, nullable=False),
        sa.Column("event", NAME, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("subject", "number", "channel"),
    )
    op.create_index(
        "stateward_notices_by_time", "stateward_notices", ["task_queue", "channel", "due_at"]
    )
