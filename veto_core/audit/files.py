"""The files of one log: the one that is written to, and those that it was rotated or moved to.

A file's first line says which chain it belongs to and where in it, so no name is trusted.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from veto_core.audit.chain import OUR_SCHEMA, Head, head_path, log_path, parse_head
from veto_core.errors import BadInput, suggest
from veto_core.formats.jsonio import Json, loads

ROTATED, RESTARTED, ADOPTED = "rotated", "chain_restarted", "adopted"
_OWN_ENDING = re.compile(r"\.(\d{12,})-[0-9a-f]{8}")
_EARLIER_FILE = re.compile(r"(.+\.jsonl)[.-]\d[\da-f.T_-]*")
"""Ours, or logrotate's `.1` and `-20260314`. Not one that is compressed."""
_BLOCK_BYTES = 8192


class Opening(NamedTuple):
    """What a file's first line says."""

    chain: str
    """The hash of the chain's first record."""
    seq: int
    timestamp: str


def rotated_path(log: Path, last: Head) -> Path:
    return log.with_name(f"{log.name}.{last.seq:012}-{last.hash[:8]}")


def log_of(path: Path) -> Path:
    """The log that a file was rotated or moved from, or else the file itself."""
    match = _EARLIER_FILE.fullmatch(path.name)
    return path.with_name(match[1]) if match else path


def last_seq_of(path: Path) -> int | None:
    """By its name. None unless vetobench rotated it."""
    match = _OWN_ENDING.fullmatch(path.suffix)
    return int(match[1]) if match and path.stem.endswith(".jsonl") else None


def files_beside(log: Path) -> list[Path]:
    """Those that were rotated or moved from this log, by name."""
    with suppress(FileNotFoundError):
        named = (own for own in log.parent.iterdir() if own.name.startswith(log.name))
        return sorted(own for own in named if own != log and log_of(own) == log)
    return []


def earlier_files(path: Path, opening: Opening) -> list[Path]:
    """The files of its chain that come before this one, in order."""
    found: dict[int, Path] = {}
    for other in files_beside(log_of(path)) if opening.seq > 1 else ():
        if (own := opening_of(other)) and own.chain == opening.chain and own.seq < opening.seq:
            # Of a file and its copy, the one that was rotated is whole.
            found[own.seq] = other if last_seq_of(other) else found.get(own.seq, other)
    return [found[seq] for seq in sorted(found)]


def just_rotated(log: Path) -> Path | None:
    """Where the chain ends while nothing has been written since the last rotation."""
    head = kept_head(log)
    return path if head.seq and (path := rotated_path(log, head)).is_file() else None


def kept_head(log: Path) -> Head:
    """What the head file says, if it can be read."""
    with suppress(OSError, ValueError):
        return parse_head(head_path(log).read_bytes())
    return Head()


def files_in(folder: Path) -> list[Path]:
    """The logs of a folder, with the files that they were rotated or moved to."""
    files = {own for own in folder.glob("*.jsonl*") if log_of(own).suffix == ".jsonl"}
    return sorted(files)


def files_at(paths: Iterable[Path]) -> list[Path]:
    """With each folder's logs in its place."""
    files = []
    for path in paths:
        if not (own := files_in(path) if path.is_dir() else [path]):
            raise BadInput(f"{path} holds no audit log. Give a log, or a folder like runs/audit.")
        files += own
    return files


def logs_in(runs_dir: Path, runs: Sequence[str] = ()) -> list[Path]:
    """Those of these runs, or all. One that has just been moved away is among them."""
    folder = log_path(runs_dir, "default").parent
    known = (*files_in(folder), *(own.with_suffix("") for own in folder.glob("*.jsonl.head")))
    logs = {log.stem: log for log in sorted(map(log_of, known))}
    if not logs:
        raise BadInput(f"{folder} holds no audit log. Give the path of one.")
    if unknown := [run for run in runs if run not in logs]:
        raise BadInput(f'--run: no log is named "{unknown[0]}". {suggest(unknown[0], logs)}')
    return [logs[run] for run in runs or logs]


def chains_among(paths: Iterable[Path]) -> list[Path]:
    """Without the files that a later one of the same chain stands for, or that lie beside a log.

    So `runs/audit/*` reads each record once. Any other file is kept as it is.
    """
    last: dict[object, tuple[tuple[int, bool], Path]] = {}
    for path in paths:
        if not _is_side_file(path):
            opening = opening_of(path)
            rotated = None if opening else just_rotated(path)
            opening = opening or (opening_of(rotated) if rotated else None)
            chain = (log_of(path), opening.chain) if opening else path
            rank = opening.seq if opening else 0, log_of(path) == path
            last[chain] = max(last.get(chain, (rank, path)), (rank, path))
    return [path for _, path in last.values()]


def opening_of(path: Path) -> Opening | None:
    """None for what is no log. A pipe is not read, since that would use it up."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return opening_in(file.fileno())
    return None


def opening_in(file: int) -> Opening | None:
    record = first_record(file)
    chain = record.get("chain" if record.get("event") == ROTATED else "hash")
    if isinstance(chain, str) and type(seq := record.get("seq")) is int:
        return Opening(chain, seq, str(record.get("timestamp")))
    return None


def first_record(file: int) -> Json:
    """Unchecked, and empty if there is none."""
    if OUR_SCHEMA.search(os.pread(file, _BLOCK_BYTES, 0)):
        lines = (line for _, line in lines_from(file, 0) if line.strip(b"\xef\xbb\xbf \t\r\n"))
        with suppress(ValueError):
            if isinstance(record := loads(next(lines, b"")), dict):
                return record
    return {}


def lines_from(file: int, offset: int) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. The file's own position stays where it is."""
    line, block = bytearray(), _BLOCK_BYTES
    while data := os.pread(file, block, offset + len(line)):
        *ended, rest = data.split(b"\n")
        for piece in ended:
            line += piece + b"\n"
            yield offset, bytes(line)
            offset, line = offset + len(line), bytearray()
        line += rest
        block = min(2 * block, 2**20)
    if line:
        yield offset, bytes(line)


def line_start(log: int, end: int) -> int:
    """The offset just past the last line break before `end`."""
    while end > 0:
        start = max(0, end - _BLOCK_BYTES)
        if (found := os.pread(log, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0


def still_at(path: Path, opened: os.stat_result) -> bool:
    try:
        return os.path.samestat(opened, path.stat())
    except FileNotFoundError:
        return False


def _is_side_file(path: Path) -> bool:
    named = path.suffix in (".head", ".torn", ".hints")
    return named and (path.stem.endswith(".jsonl") or path.with_suffix("").is_file())
