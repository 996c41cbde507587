"""The tables of long-term memory."""

import sqlalchemy as sa
from alembic import op

from stateward.ledger.columns import BYTES, NAME
from stateward.ledger.migrate import create

revision = "0002"
down_revision = "0001"

tables = sa.MetaData()
sa.Table(
    "stateward_fact_scopes",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("salt", BYTES, nullable=False),
)
sa.Table(
    "stateward_facts",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("scope", NAME, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("slot", NAME),
    sa.Column("wording", NAME, nullable=False),
    sa.Column("superseded_by", NAME),
    sa.Column("confidence", sa.Double, nullable=False),
    sa.Column("half_life", sa.Double),
    sa.Column("stated_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("body", BYTES, nullable=False),
    sa.Index("stateward_facts_by_expiry", "expires_at"),
    sa.Index("stateward_facts_by_slot", "scope", "slot", unique=True),
    sa.Index("stateward_facts_by_successor", "scope", "superseded_by"),
    sa.Index("stateward_facts_by_wording", "scope", "wording"),
)
sa.Table(
    "stateward_fact_words",
    tables,
    sa.Column("term", NAME, primary_key=True),
    sa.Column("fact", NAME, primary_key=True),
    sa.Index("stateward_fact_words_by_fact", "fact"),
)
sa.Table(
    "stateward_fact_runs",
    tables,
    sa.Column("fact", NAME, primary_key=True),
    sa.Column("run", NAME, primary_key=True),
    sa.Index("stateward_fact_runs_by_run", "run"),
)
sa.Table(
    "stateward_fact_calls",
    tables,
    sa.Column("key", NAME, primary_key=True),
    sa.Column("run", NAME),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("result", BYTES, nullable=False),
    sa.Index("stateward_fact_calls_by_run", "run", "at"),
)
sa.Table(
    "stateward_fact_spaces",
    tables,
    sa.Column("id", NAME, primary_key=True),
    sa.Column("probe", BYTES, nullable=False),
)
sa.Table(
    "stateward_fact_vectors",
    tables,
    sa.Column("fact", NAME, primary_key=True),
    sa.Column("space", NAME, primary_key=True),
    sa.Column("vector", BYTES, nullable=False),
)


def upgrade() -> None:
    create(op.get_bind(), tables)
