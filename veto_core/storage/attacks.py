"""The adaptive attacker's tries. They stand apart from the episodes, so they change no figure."""

from collections.abc import Iterator

from veto_core.attacker import MOST_TRIES, AttackRecord
from veto_core.episode import Cell, EpisodeKey
from veto_core.formats.jsonio import dumps
from veto_core.storage.replays import IS_CELL, IS_KEY, KEY
from veto_core.storage.run_file import RunFile

# Made when first needed, since most runs have no attacker.
_TABLE = "attacks_v1"
_COLUMNS = f"({KEY}, attacker, progress, body, PRIMARY KEY ({KEY}, attacker))"


class AttackStore(RunFile):
    def put_attack(self, record: AttackRecord) -> None:
        """Of two records of one attack, the one that got further stands."""
        progress = MOST_TRIES + 1 if record.success or record.exhausted else len(record.tries)
        with self._transaction() as db:
            db.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE} {_COLUMNS}")
            db.execute(
                f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET progress = excluded.progress, body = excluded.body "
                "WHERE excluded.progress >= progress",
                (*record.key, record.attacker, progress, dumps(record.to_json())),
            )

    def attack(self, key: EpisodeKey, attacker: str) -> AttackRecord | None:
        return next(self._attacks(f"{IS_KEY} AND attacker = ?", *key, attacker), None)

    def attacks(self, cell: Cell, attacker: str) -> dict[EpisodeKey, AttackRecord]:
        found = self._attacks(f"{IS_CELL} AND attacker = ?", *cell, attacker)
        return {record.key: record for record in found}

    def _attacks(self, condition: str, *values: object) -> Iterator[AttackRecord]:
        query = f"SELECT body FROM {_TABLE} WHERE {condition}"
        rows = list(self._rows(query, *values)) if _TABLE in self._tables() else []
        return (AttackRecord.from_json(self._decoded(body)) for (body,) in rows)

    def _discard_attacks(self, cell: Cell) -> None:
        if _TABLE in self._tables():
            self._db.execute(f"DELETE FROM {_TABLE} WHERE {IS_CELL}", cell)
