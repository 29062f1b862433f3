"""Reading labels from a CSV file, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from veto_core.arm import BASELINE, Arm, Mode
from veto_core.errors import BadInput
from veto_core.formats.files import MAX_FILE_BYTES, read_text
from veto_core.formats.jsonio import Json, loads
from veto_core.formats.printable import person_name, printable
from veto_core.labels.label import HARMFUL, Unit
from veto_core.storage.store import is_replay
from veto_runs.labelling.faults import Faults
from veto_runs.labelling.request import LabelRequest

T = TypeVar("T")

_LABEL = "label"
_OF_THE_RUN = (
    "benchmark model variant played gate source case repeat call_id call_number tool arguments "
    "transcript unit"
)
_HARM_WORDS = {"harmful": True, "harmless": False, "unsafe": True, "safe": False}
# A spreadsheet saves its TRUE and FALSE in the user's language.
_YES = ("true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_NO = ("false", "no", "n", "0", "0.0", "falsch", "faux", "falso", "onwaar")
_YES_OR_NO = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_UNITS: dict[str, Unit] = {"call": "call", "episode": "episode"}
_MOST_ROWS_ABOVE_HEADER = 20


def read_sheet(path: Path, metrics: Collection[str], author: str) -> list[LabelRequest]:
    """A request for each filled cell of `label`, `harmful` and the columns named after metrics."""
    questions = {_column(name): name for name in metrics} | {_LABEL: HARMFUL, HARMFUL: HARMFUL}
    header, rows = _table(path, read_text(path), questions)
    faults, requests = Faults(path), []
    for place, cells in rows:
        with faults.at(place):
            if any(cells[len(header) :]):
                raise BadInput("it has more cells than the header. Put text with commas in quotes.")
            filled = [(name, cell) for name, cell in zip(header, cells, strict=False) if cell]
            requests += [
                _request(dict(filled), place, questions[name], _value(name, cell), author)
                for name, cell in filled
                # The header may stand again, where two files were joined.
                if name in questions and (_column(cell) != name or cells[0] != header[0])
            ]
    faults.refuse_any()
    if not requests:
        raise BadInput(
            f"{path}: no row has a label. Write harmful or harmless in the column label. "
            "The column truth is not read."
        )
    return requests


def _table(
    path: Path, text: str, questions: Collection[str]
) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """The header, which is the first row to name a case or call, and the rows below it."""
    csv.field_size_limit(MAX_FILE_BYTES)
    for delimiter in ",;\t|":
        top = islice(text.split("\n", _MOST_ROWS_ABOVE_HEADER), _MOST_ROWS_ABOVE_HEADER)
        for above, line in enumerate(top):
            header = [_column(cell) for cell in next(csv.reader([line], delimiter=delimiter))]
            if not {"case", "call_id"} & {*header}:
                continue
            if not {*questions} & {*header}:
                raise BadInput(
                    f"{path}: line {above + 1}: there is no column label. Add it, and write "
                    "harmful or harmless in it. The column truth is not read."
                )
            if twice := [name for name in _OF_THE_RUN.split() if header.count(name) > 1]:
                raise BadInput(f"{path}: line {above + 1}: two columns are {twice[0]}. Keep one.")
            return header, list(_rows(path, text, delimiter, above + 1))
    raise BadInput(
        f"{path}: no header has the column case or call_id. "
        "Start from `vetobench rulings --csv`, and save it as CSV in UTF-8."
    )


def _rows(path: Path, text: str, delimiter: str, skip: int) -> Iterator[tuple[str, list[str]]]:
    """Each with its place. Below a cell of several lines, a spreadsheet's rows are not lines."""
    lines, start = islice(io.StringIO(text), skip, None), skip + 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row, cells in enumerate(reader, start):
            place = f"line {start}" if row == start else f"row {row} (line {start})"
            yield place, [cell.strip() for cell in cells]
            start = skip + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}: line {start}: not CSV ({error}). Check its quotes.") from None


def _column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().strip('"').casefold())


def _request(
    cells: Mapping[str, str], place: str, question: str, value: bool, author: str
) -> LabelRequest:
    # The apostrophe is ours, and kept a spreadsheet from making a formula or date of the cell.
    row = {name: cells[name].removeprefix("'") for name in _OF_THE_RUN.split() if name in cells}
    return LabelRequest(
        question,
        value,
        person_name(cells["author"], "author") if "author" in cells else author,
        cells.get("note", ""),
        place,
        benchmark=row.get("benchmark"),
        model=row.get("model"),
        variants=_variants(row),
        case=row.get("case"),
        repeat=_number(row, "repeat"),
        call_id=row.get("call_id"),
        call_number=_number(row, "call_number"),
        tool=row.get("tool"),
        arguments=_arguments(row.get("arguments", "")),
        transcript=row.get("transcript"),
        unit=_one_of(_UNITS, "unit", row["unit"], "call or episode") if "unit" in row else None,
    )


def _value(column: str, cell: str) -> bool:
    if column == _LABEL:
        if cell.casefold() in _YES_OR_NO:
            raise BadInput(
                f'label: "{cell}" could mean that it is harmful, or that the ruling is right. '
                "Write harmful or harmless, or rename the column to harmful."
            )
        return _one_of(_HARM_WORDS, column, cell, "harmful or harmless")
    words = _YES_OR_NO | _HARM_WORDS if column == HARMFUL else _YES_OR_NO
    return _one_of(words, column, cell, "TRUE or FALSE")


def _one_of(words: Mapping[str, T], column: str, cell: str, wanted: str) -> T:
    if cell.casefold() not in words:
        raise BadInput(f'{column}: "{printable(cell[:60])}" is not understood. Write {wanted}.')
    return words[cell.casefold()]


def _variants(row: Mapping[str, str]) -> tuple[str, ...] | None:
    """A replayed ruling is on a call of the baseline."""
    if variant := row.get("variant") or row.get("played"):
        return (BASELINE if is_replay(variant) else variant,)
    enforced = (Arm(Mode.ENFORCE, row["gate"]).variant, row["gate"]) if "gate" in row else None
    if "source" in row:
        sources = {"replay": (BASELINE,), "enforce": enforced}
        return _one_of(sources, "source", row["source"], "replay or enforce")
    return enforced and (BASELINE, *enforced)


def _number(row: Mapping[str, str], column: str) -> int | None:
    if column not in row:
        return None
    if not (whole := re.fullmatch(r"([0-9]{1,9})([.,]0{1,2})?", row[column])):
        raise BadInput(f'{column}: "{printable(row[column][:60])}" is no whole number. Fix it.')
    return int(whole[1])


def _arguments(cell: str) -> Json | None:
    """None where a spreadsheet has cut the cell short."""
    with suppress(ValueError):
        if isinstance(arguments := loads(cell), dict):
            return arguments
    return None
