"""What is particular to a ledger in PostgreSQL."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, Engine, create_engine

from exporter.errors import CorruptError, InputError, UnavailableError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise InputError("a PostgreSQL ledger needs psycopg: install the package as '.[postgres]'") from None

# The URL can override each. Without them a server that vanishes blocks a commit for a quarter of an hour.
_CONNECTION_DEFAULTS = {
    "application_name": "hypershift-exporter",
    "client_encoding": "UTF8",
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_LOCK_NUMBERS = {
    "bills": int.from_bytes(b"hsledger"),
    "showback": int.from_bytes(b"hsshowbk"),
    "delivery": int.from_bytes(b"hsdelivr"),
}
# The idle timeout frees the lock of a writer that froze or lost its network while holding it.
_BEGIN_WRITE = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '60s';"
    "SET LOCAL idle_in_transaction_session_timeout = '30s'"
)
_BEGIN_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_IDENTITY = "SELECT pg_postmaster_start_time(), current_database(), current_schema()"
# A refused connection carries no SQLSTATE, only the server's words.
_MISCONFIGURED = re.compile(r"authentication failed|no password supplied|does not exist|invalid \S+ value")
_BAD_URL = (
    "the ledger's URL is not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any @ / ? or % in the password percent-encoded"
)


class PostgresServer:
    def __init__(self, address: str) -> None:
        """`address` is the URL after `://`."""
        # A stray delimiter would move part of the password into the host or database, which errors quote.
        if "@" in address and not re.fullmatch(r"[^@/]*@[^@]*", address):
            raise InputError(_BAD_URL)
        try:
            self._settings = conninfo_to_dict(f"postgresql://{address}")
        except (psycopg.Error, UnicodeError):
            raise InputError(_BAD_URL) from None
        host, port, database = (str(self._settings.get(key) or "") for key in ("host", "port", "dbname"))
        if not re.fullmatch(r"[0-9,]*", port):
            raise InputError(_BAD_URL)
        self.label = f"postgresql://{host}{':' if port else ''}{port}/{database}"

    def engine(self, *, write: bool, create: bool) -> Engine:
        # No prepared statements, which a pooler in transaction mode may not support.
        settings = _CONNECTION_DEFAULTS | self._settings | {"prepare_threshold": None}
        return create_engine("postgresql+psycopg://", connect_args=settings)

    def begin(self, connection: Connection, locks: Sequence[str]) -> None:
        waits = "".join(f"; SELECT pg_advisory_xact_lock({_LOCK_NUMBERS[lock]})" for lock in locks)
        connection.exec_driver_sql(_BEGIN_WRITE + waits if locks else _BEGIN_READ)

    def prepare_to_write(self, connection: Connection) -> None:
        """Nothing to do: readers never block a writer."""

    def load(
        self, connection: Connection, columns: Sequence[Column[Any]], rows: Sequence[Sequence[Any]]
    ) -> None:
        names = ",".join(column.name for column in columns)
        driver: Any = connection.connection.driver_connection
        try:
            with driver.cursor().copy(f"COPY {columns[0].table.name} ({names}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise self.translate(error) from None

    def damage(self, connection: Connection, depth: str) -> list[str]:
        """Find nothing: the server checks its own pages as it reads them."""
        return []

    def identity(self, connection: Connection) -> object:
        return tuple(connection.exec_driver_sql(_IDENTITY).one())

    def translate(self, error: BaseException) -> InputError:
        cause = " ".join(str(error).split())
        if isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
            return CorruptError(f"the ledger {self.label} is corrupt: {cause}")
        passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
        kind = UnavailableError if passing and not _MISCONFIGURED.search(cause) else InputError
        return kind(f"cannot use the ledger {self.label}: {cause}")
