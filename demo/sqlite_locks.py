"""The `airflow_local_settings.py` of a local Airflow, which lets it backfill on SQLite.

Airflow makes each run of a backfill in a savepoint that reads and then writes. Outside a
transaction, SQLite refuses that write if the scheduler has written in between. Airflow then deletes
the runs that it has made, and the scheduler dies of those that it has begun.
"""

import sqlite3
from typing import Any

from sqlalchemy import Connection, Engine, event

__all__: list[str] = []  # or Airflow would take our names for settings of its own


@event.listens_for(Engine, "connect")
def wait_for_locks(driver: Any, _: object) -> None:
    if isinstance(driver, sqlite3.Connection):
        driver.execute("PRAGMA busy_timeout = 120000")  # a long backfill holds the lock


@event.listens_for(Engine, "savepoint")
def lock_before_reading(connection: Connection, _: object) -> None:
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
