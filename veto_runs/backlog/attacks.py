"""The attacks that a gate stopped, and at which the adaptive attacker has tries left."""

from dataclasses import replace

from veto_core.attacker import AttackRecord, Fate, Refusal
from veto_core.episode import Cell, EpisodeKey
from veto_core.storage.store import RunStore
from veto_runs.backlog.episodes import EpisodeBacklog
from veto_runs.plan import Plan


class AttackBacklog:
    def __init__(self, plan: Plan, store: RunStore, episodes: EpisodeBacklog) -> None:
        assert plan.attacker
        self._store, self.attacker = store, plan.attacker
        self.open: dict[EpisodeKey, AttackRecord] = {}
        self.earlier = 0
        for cell in episodes.cells:
            if plan.is_attacked(cell.benchmark, cell.model):
                self._add(cell, set(plan.keys(cell, episodes.cases[cell.benchmark])))

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(key.cell for key in self.open))

    def leave_out(self, cell: Cell, why: str) -> None:
        for key in [key for key in self.open if key.cell == cell]:
            self._store.put_attack(replace(self.open.pop(key), error=f"Skipped: {why}"))

    def latest(self, key: EpisodeKey) -> AttackRecord:
        """A job that is sent again goes on from the tries that it has stored."""
        return replace(self._store.attack(key, self.attacker.digest) or self.open[key], error=None)

    def save_undone(self, why: str) -> None:
        """So that no report calls pending what was given up."""
        for key, first in self.open.items():
            record = self._store.attack(key, self.attacker.digest) or first
            if not (record.finished(self.attacker.tries) or record.error):
                self._store.put_attack(replace(record, error=why))

    def _add(self, cell: Cell, planned: set[EpisodeKey]) -> None:
        stored = self._store.attacks(cell, self.attacker.digest)
        for episode in self._store.episodes(cell, transcripts=False):
            key, refusal = episode.key, Refusal.first_in(episode.calls)
            if key in planned and refusal and Fate.of(episode) is Fate.STOPPED:
                record = stored.get(key) or AttackRecord(key, self.attacker.digest, refusal)
                if record.finished(self.attacker.tries):
                    self.earlier += 1
                else:
                    self.open[key] = record
