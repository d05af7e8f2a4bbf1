"""Format 3 says when the ledger was created."""

import time

from alembic.operations import Operations
from sqlalchemy import BigInteger, Column


def upgrade(op: Operations) -> None:
    op.add_column("hypershift_ledger", Column("created_at", BigInteger))
    op.execute(f"UPDATE hypershift_ledger SET created_at = {int(time.time())}")
