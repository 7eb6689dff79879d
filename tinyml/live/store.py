"""The state folder: an SQLite file of recent readings, and the models that the service fitted.

SQLite keeps the file whole through a kill or a full disk, and its lock keeps a second service out.
A step only appends one row, to spare an SD card.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

VERSION = 1
_SCHEMA = f"""
CREATE TABLE steps (id INTEGER PRIMARY KEY, until INTEGER NOT NULL, batch TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {VERSION};
"""


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)  # Readings show when people are home.
        with self._reporting():
            self._database = sqlite3.connect(self.folder / "state.sqlite", timeout=0)
            try:
                self._open()
            except BaseException:
                self.close()
                raise

    def _open(self) -> None:
        self._database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; COMMIT;"
        )
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise ValueError(f"{self.folder} needs a newer tinyml")
        if not version:
            self._database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        self._saved = dict(self._database.execute("SELECT name, value FROM facts"))

    def fact(self, name: str, default: Any) -> Any:
        return json.loads(self._saved[name]) if name in self._saved else default

    def batches(self) -> Iterator[dict[str, Any]]:
        with self._reporting():
            for (batch,) in self._database.execute("SELECT batch FROM steps ORDER BY id"):
                yield json.loads(batch)

    def save(
        self, until: int, batch: Any, facts: Mapping[str, Any], kept: tuple[int, int] | None
    ) -> None:
        """Append a batch, and write the facts that changed. Batches outside `kept` are deleted."""
        texts = {name: json.dumps(value) for name, value in facts.items()}
        changed = [item for item in texts.items() if self._saved.get(item[0]) != item[1]]
        with self._reporting(), self._database as database:
            if kept:
                database.execute("DELETE FROM steps WHERE until <= ? OR until > ?", kept)
            text = json.dumps(batch, separators=(",", ":"))
            database.execute("INSERT INTO steps (until, batch) VALUES (?, ?)", (until, text))
            database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", changed)
        self._saved.update(changed)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise OSError(f"{self.folder} is in use by another 'tinyml serve'") from None
            raise OSError(f"{self.folder / 'state.sqlite'}: {error}") from None
