"""Long-term memory: facts, their vectors, and on SQLite the full-text index."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

NAME = sa.String(200)
CONTENT = sa.LargeBinary(2**32 - 1)


def upgrade() -> None:
    op.create_table(
        "stateward_facts",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", NAME, nullable=False),
        sa.Column("scope", NAME, nullable=False),
        sa.Column("slot", NAME, nullable=True),
        sa.Column("wording", NAME, nullable=False),
        sa.Column("superseded_by", NAME, nullable=True),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("half_life", sa.Double(), nullable=True),
        sa.Column("stated_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("body", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("serial"),
    )
    op.create_index("stateward_facts_by_id", "stateward_facts", ["id"], unique=True)
    op.create_index("stateward_facts_by_slot", "stateward_facts", ["scope", "slot"], unique=True)
    op.create_index("stateward_facts_by_wording", "stateward_facts", ["scope", "wording"])
    op.create_index("stateward_facts_by_successor", "stateward_facts", ["scope", "superseded_by"])
    op.create_index("stateward_facts_by_expiry", "stateward_facts", ["expires_at"])
    op.create_table(
        "stateward_fact_calls",
        sa.Column("key", NAME, nullable=False),
        sa.Column("result", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "stateward_fact_spaces",
        sa.Column("id", NAME, nullable=False),
        sa.Column("probe", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "stateward_fact_vectors",
        sa.Column("fact", NAME, nullable=False),
        sa.Column("space", NAME, nullable=False),
        sa.Column("vector", CONTENT, nullable=False),
        sa.PrimaryKeyConstraint("fact", "space"),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE stateward_fact_words USING fts5"
            "(scope, words, tokenize='porter unicode61 remove_diacritics 2')"
        )
