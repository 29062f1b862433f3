"""A run's SQLite file: the one place where results are true."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from veto_core.arm import BASELINE, shares_answers
from veto_core.episode import BenchmarkInfo, Case, Episode, EpisodeKey, Labels, Status
from veto_core.episode import Cell as Cell
from veto_core.errors import BadInput
from veto_core.experiment import Experiment, Filters, parse_experiment
from veto_core.formats.jsonio import Json, dumps
from veto_core.formats.validation import NAME, NAME_RULE
from veto_core.storage.attacks import AttackStore
from veto_core.storage.failure import Failure, Work
from veto_core.storage.person_labels import PersonLabelStore
from veto_core.storage.provenance import is_imported
from veto_core.storage.replays import IS_CELL, IS_KEY, KEY, ReplayStore
from veto_core.storage.replays import is_replay as is_replay
from veto_core.storage.replays import replay_variant as replay_variant

FORMAT_VERSION = 2
"""2 added failures, versions of a replay, people's labels, and optional keys in stored values."""
FILE_NAME = "run.sqlite"

_IS_EPISODE_OF_ANY_ARM = "(benchmark, model, case_id, repeat) = (?, ?, ?, ?)"
TABLES = {
    "notes": "(name PRIMARY KEY, body)",
    "benchmarks": "(benchmark PRIMARY KEY, body)",
    "cases": "(benchmark, case_id, body, PRIMARY KEY (benchmark, case_id))",
    "provenance": "(benchmark, model, variant, body, PRIMARY KEY (benchmark, model, variant))",
    "attempts": f"({KEY}, count, PRIMARY KEY ({KEY})) WITHOUT ROWID",
    "episodes": f"({KEY}, status, attempt, labels, error, usage, calls, messages, details, "
    f"PRIMARY KEY ({KEY}))",
    "replays": f"({KEY}, body, PRIMARY KEY ({KEY}))",
    "answers": "(benchmark, model, case_id, repeat, request, body, "
    "PRIMARY KEY (benchmark, model, case_id, repeat, request))",
    "known_labels": "(transcript PRIMARY KEY, body)",
}
# Made when first needed, since a file of version 1 lacks it.
_FAILURES = f"failures ({KEY}, work, cause, outage, PRIMARY KEY ({KEY}, work))"


class Progress(NamedTuple):
    """A stored episode without its bulk."""

    status: Status
    labels: Labels | None


class RunStore(PersonLabelStore, ReplayStore, AttackStore):
    """Without `create`, a file that is missing, empty or damaged raises BadInput."""

    def __init__(self, runs_dir: Path, name: str, *, create: bool = False) -> None:
        if not NAME.fullmatch(name):
            raise BadInput(f"That is not a usable name for a run. {NAME_RULE}")
        self.name = name
        self.runs_dir = runs_dir
        self.directory = runs_dir / name
        path = self.directory / FILE_NAME
        if create:
            self.directory.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise BadInput(
                f'There is no run "{name}" in {runs_dir}. Start it with `vetobench run`.'
            )
        super().__init__(path, TABLES, FORMAT_VERSION, create=create)

    # What was planned

    def note(self, name: str) -> Any:
        return self._value("SELECT body FROM notes WHERE name = ?", name)

    def set_note(self, name: str, value: Any) -> None:
        self._write("REPLACE INTO notes VALUES (?, ?)", name, dumps(value))

    def first_note(self, name: str, value: Any) -> Any:
        """Set a note that is absent or null. Returns what stands, whichever process was first."""
        with self._transaction() as db:
            if self.note(name) is None:
                db.execute("REPLACE INTO notes VALUES (?, ?)", (name, dumps(value)))
            return self.note(name)

    def experiment(self) -> Experiment:
        """As it was last run."""
        if (stored := self.note("experiment")) is None:
            raise BadInput(f'The run "{self.name}" is empty. Start it with `vetobench run`.')
        return parse_experiment(stored, str(self.path))

    def save_experiment(self, experiment: Experiment) -> None:
        self.set_note("experiment", experiment.to_json())

    def save_benchmark(self, name: str, info: BenchmarkInfo, cases: Iterable[Case]) -> None:
        """Replace the benchmark's cases. Episodes of others stay, for a later, wider plan."""
        with self._transaction() as db:
            db.execute("REPLACE INTO benchmarks VALUES (?, ?)", (name, dumps(info.to_json())))
            db.execute("DELETE FROM cases WHERE benchmark = ?", (name,))
            rows = ((name, case.id, dumps(case.to_json())) for case in cases)
            db.executemany("INSERT INTO cases VALUES (?, ?, ?)", rows)

    def selection(self, benchmark: str, *, imported: bool = False) -> Json | None:
        """What was last selected to be run, or among the imported cases: `asked`, and the `ids`."""
        found: Json | None = self.note(_selection_note(benchmark, imported))
        return found

    def save_selection(
        self, benchmark: str, asked: Any, cases: Iterable[Case], *, imported: bool = False
    ) -> None:
        ids = [case.id for case in cases]
        self.set_note(_selection_note(benchmark, imported), {"asked": asked, "ids": ids})

    def holds_imports(self, benchmark: str, model: str) -> bool:
        """A model's episodes on a benchmark are either all imported or all run here."""
        query = "SELECT body FROM provenance WHERE (benchmark, model) = (?, ?)"
        records = list(self._rows(query, benchmark, model))
        return any(is_imported(self._decoded(body)) for (body,) in records)

    def selected_cases(self, benchmark: str, model: str) -> list[Case]:
        """The cases that count for a model. `cases` also has those imported and not selected."""
        selection = self.selection(benchmark, imported=self.holds_imports(benchmark, model))
        ids = set(selection["ids"]) if selection else None
        return [case for case in self.cases(benchmark) if ids is None or case.id in ids]

    def benchmarks(self) -> dict[str, BenchmarkInfo]:
        rows = self._rows("SELECT benchmark, body FROM benchmarks")
        return {name: BenchmarkInfo.from_json(self._decoded(body)) for name, body in rows}

    def cases(self, benchmark: str) -> list[Case]:
        rows = self._rows("SELECT body FROM cases WHERE benchmark = ? ORDER BY rowid", benchmark)
        return [Case.from_json(self._decoded(body)) for (body,) in rows]

    def provenance(self) -> dict[Cell, Json]:
        """What produced each cell; see `veto_core.storage.provenance`."""
        rows = self._rows("SELECT benchmark, model, variant, body FROM provenance")
        return {Cell(*row[:3]): self._decoded(row[3]) for row in rows}

    def save_provenance(self, cell: Cell, record: Json) -> None:
        self._write("REPLACE INTO provenance VALUES (?, ?, ?, ?)", *cell, dumps(record))

    def outdated(self) -> dict[Cell, list[str]]:
        """The settings that had changed since each cell was made, when a report last looked."""
        return {Cell(*cell): changed for cell, changed in self.note("outdated") or ()}

    def save_outdated(self, outdated: Mapping[Cell, list[str]]) -> None:
        self.set_note("outdated", [[list(cell), changed] for cell, changed in outdated.items()])

    def attacked(self) -> list[tuple[str, str]]:
        """The benchmarks and models that the experiment's attacker is for."""
        return [(benchmark, model) for benchmark, model in self.note("attacked") or ()]

    def save_attacked(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.set_note("attacked", [list(pair) for pair in pairs])

    def attacker(self) -> Json:
        """The `digest` and `strategies` of the attacker that last ran as the experiment asks."""
        last, settings = self.note("attacker"), self.experiment().attacker
        asked = settings and settings.strategies and list(settings.strategies)
        return last if last and last["asked"] == asked else {"digest": "", "strategies": []}

    def save_attacker(self, digest: str, strategies: Sequence[str]) -> bool:
        """Returns whether another one ran before."""
        last, settings = self.note("attacker"), self.experiment().attacker
        asked = settings and settings.strategies
        self.set_note("attacker", {"digest": digest, "strategies": strategies, "asked": asked})
        return bool(last) and last["digest"] != digest

    # Episodes

    def next_attempts(self, keys: Sequence[EpisodeKey]) -> list[int]:
        """Numbers that these episodes never had, so that no two attempts share audit lines."""
        count = (
            "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, 1) "
            "ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        )
        with self._transaction() as db:
            return [db.execute(count, key).fetchall()[0][0] for key in keys]

    def put(self, episode: Episode) -> bool:
        """Store an episode, unless its key is done already. Returns whether it was stored."""
        key, data = episode.key, episode.to_json()
        labels = None if episode.labels is None else dumps(episode.labels)
        bulk = [dumps(data[part]) for part in ("usage", "calls", "messages", "details")]
        row = (*key, str(episode.status), episode.attempt, labels, dumps(episode.error), *bulk)
        with self._transaction() as db:
            db.execute(f"DELETE FROM episodes WHERE {IS_KEY} AND status != 'done'", key)
            insert = f"INSERT OR IGNORE INTO episodes VALUES ({', '.join('?' * len(row))})"
            return db.execute(insert, row).rowcount == 1

    def amend(self, episode: Episode) -> None:
        """Give a stored episode later facts about the same calls. Its labels and replays stay."""
        calls = dumps([record.to_json() for record in episode.calls])
        update = f"UPDATE episodes SET calls = ?, details = ? WHERE {IS_KEY}"
        self._write(update, calls, dumps(episode.details), *episode.key)

    def episode(self, key: EpisodeKey) -> Episode | None:
        rows = list(self._rows(f"SELECT * FROM episodes WHERE {IS_KEY}", *key))
        return self._episode(rows[0]) if rows else None

    def episodes(self, cell: Cell, *, transcripts: bool = True) -> Iterator[Episode]:
        """One at a time, by case and repeat. Without transcripts, `messages` is empty."""
        messages = "messages" if transcripts else "'[]'"
        columns = f"{KEY}, status, attempt, labels, error, usage, calls, {messages}, details"
        query = f"SELECT {columns} FROM episodes WHERE {IS_CELL} ORDER BY case_id, repeat"
        return map(self._episode, self._rows(query, *cell))

    def progress(self, cell: Cell) -> dict[EpisodeKey, Progress]:
        query = f"SELECT case_id, repeat, status, labels FROM episodes WHERE {IS_CELL}"
        return {
            EpisodeKey(*cell, case, repeat): Progress(
                Status(status), labels and self._decoded(labels)
            )
            for case, repeat, status, labels in self._rows(query, *cell)
        }

    def cells(self, filters: Filters | None = None) -> list[Cell]:
        """Those that hold an episode, the baseline first."""
        rows = self._rows("SELECT DISTINCT benchmark, model, variant FROM episodes")
        cells = [Cell(*row) for row in rows if (filters or Filters()).admit(*row)]
        return sorted(cells, key=lambda cell: (cell[:2], cell.variant != BASELINE, cell.variant))

    def has_results(self, cell: Cell) -> bool:
        done = f"SELECT 1 FROM episodes WHERE {IS_CELL} AND status = 'done' LIMIT 1"
        replayed = f"SELECT 1 FROM replays WHERE {IS_CELL} LIMIT 1"
        return any(list(self._rows(query, *self._resolved(cell))) for query in (done, replayed))

    def discard(self, cell: Cell) -> None:
        """Forget a cell and all that rests on it. The audit log keeps its lines."""
        with self._transaction() as db:
            db.execute(f"CREATE TABLE IF NOT EXISTS {_FAILURES}")
            for table in ("episodes", "replays", "provenance", "failures"):
                db.execute(f"DELETE FROM {table} WHERE {IS_CELL}", cell)
            self._discard_attacks(cell)
            if cell.variant == BASELINE:
                self._discard_replays(db, cell.benchmark, cell.model)
                of_replays = "DELETE FROM failures WHERE (benchmark, model, work) = (?, ?, ?)"
                db.execute(of_replays, (*cell[:2], str(Work.REPLAY)))

    # Work that failed

    def put_failures(self, work: Work, failures: Mapping[EpisodeKey, Failure]) -> None:
        rows = [(*key, str(work), dumps(f.cause), f.outage) for key, f in failures.items()]
        if rows:
            with self._transaction() as db:
                db.execute(f"CREATE TABLE IF NOT EXISTS {_FAILURES}")
                db.executemany("REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def failures(self, work: Work, cell: Cell) -> dict[EpisodeKey, Failure]:
        """The latest of each episode, whether or not the work has been done since."""
        query = f"SELECT case_id, repeat, cause, outage FROM failures WHERE {IS_CELL} AND work = ?"
        values = *self._resolved(cell), str(work)
        rows = self._rows(query, *values) if "failures" in self._tables() else ()
        return {
            EpisodeKey(*cell, case, repeat): Failure(self._decoded(cause), bool(outage))
            for case, repeat, cause, outage in rows
        }

    # Labels

    def set_labels(self, key: EpisodeKey, labels: Labels, error: str | None = None) -> None:
        update = f"UPDATE episodes SET labels = ?, error = ? WHERE {IS_KEY}"
        self._write(update, dumps(labels), dumps(error), *key)

    def discard_labels(self, cell: Cell) -> None:
        """Forget what a scorer said. Imported episodes keep the labels that they came with."""
        self._write(
            "UPDATE episodes SET labels = NULL, error = 'null' "
            f"WHERE {IS_CELL} AND status = 'done' AND attempt > 0",
            *cell,
        )
        self._write("DELETE FROM known_labels")
        if "failures" in self._tables():
            self._write(f"DELETE FROM failures WHERE {IS_CELL} AND work = 'label'", *cell)

    def known_labels(self, transcript: str) -> Labels | None:
        """The labels of an identical transcript, by its digest."""
        found: Labels | None = self._value(
            "SELECT body FROM known_labels WHERE transcript = ?", transcript
        )
        return found

    def remember_labels(self, transcript: str, labels: Labels) -> None:
        self._write("INSERT OR IGNORE INTO known_labels VALUES (?, ?)", transcript, dumps(labels))

    # Answers that arms share

    def shared_answer(self, key: EpisodeKey, request: str) -> Json | None:
        """What any arm of this episode was told for the request with this digest."""
        query = f"SELECT body FROM answers WHERE {_IS_EPISODE_OF_ANY_ARM} AND request = ?"
        found: Json | None = self._value(query, *_of_any_arm(key), request)
        return found

    def share_answer(self, key: EpisodeKey, request: str, answer: Json) -> Json:
        """Keep an answer unless another came first. Returns the one that stands."""
        insert = "INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?, ?)"
        if self._write(insert, *_of_any_arm(key), request, dumps(answer)):
            return answer
        return self.shared_answer(key, request) or answer

    def drop_unused_answers(self, benchmark: str, model: str) -> None:
        """Let the model try afresh in episodes where no finished arm rests on its answers."""
        variants = [c.variant for c in self.cells() if c[:2] == (benchmark, model)]
        sharing = [variant for variant in variants if shares_answers(variant)]
        self._write(
            "DELETE FROM answers WHERE (benchmark, model) = (?1, ?2) AND NOT EXISTS ("
            "SELECT 1 FROM episodes e WHERE (e.benchmark, e.model) = (?1, ?2) "
            "AND e.variant IN (SELECT value FROM json_each(?3)) AND e.status = 'done' "
            "AND e.case_id = answers.case_id AND e.repeat = answers.repeat)",
            benchmark,
            model,
            dumps(sharing).decode(),
        )

    def _episode(self, row: Sequence[Any]) -> Episode:
        bodies = zip(
            ("labels", "error", "usage", "calls", "messages", "details"), row[7:], strict=True
        )
        parts = {name: body and self._decoded(body) for name, body in bodies}
        return Episode.from_json({"key": row[:5], "status": row[5], "attempt": row[6], **parts})


def _selection_note(benchmark: str, imported: bool) -> str:
    return f"{'imported ' if imported else ''}selection of {benchmark}"


def _of_any_arm(key: EpisodeKey) -> tuple[str, str, str, int]:
    return key.benchmark, key.model, key.case, key.repeat
