"""Reads a table of labels as spreadsheets save it: any delimiter, titles above, local numbers."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from ..errors import EvalError
from .flows import Flow
from .jsonl import Record

DELIMITERS = ",;\t|"
MOST_ROWS_ABOVE = 50
WHOLE_NUMBERS = ("version", "sid", "src_port", "dst_port", "offset", "length", "packet")
WORDS = ("direction", "position", "placement", "match")
FIELDS = {
    *Flow._fields,
    *WHOLE_NUMBERS,
    *WORDS,
    "id",
    "kind",
    "class",
    "origin",
    "time",
    "straddles",
}
# EVE's names, and those that people type.
SYNONYMS = {
    "source": "src",
    "dest": "dst",
    "destination": "dst",
    "address": "ip",
    "protocol": "proto",
}
ALIASES = {"signature_id": "sid", "alert_signature_id": "sid"}

Row = dict[str, str]


def read_rows(path: Path, lines: Iterator[str]) -> Iterator[tuple[int, Row]]:
    """Yields the line number and the filled cells of each row under the heading."""
    first = list(islice(lines, MOST_ROWS_ABOVE))
    try:
        delimiter, top, names = _find_heading(path, first)
        reader = csv.reader(chain(first[top:], lines), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            number = top + reader.line_num
            cells = [cell.strip() for cell in cells]
            if any(cell.count(delimiter) >= len(Flow._fields) and "\n" in cell for cell in cells):
                raise EvalError(f"{path}:{number}: rows have run together; is a quote left open?")
            if any(cells[len(names) :]):
                raise EvalError(
                    f"{path}:{number}: more cells than the heading has; "
                    f"put quotes around a cell that holds {delimiter!r}"
                )
            if any(cells) and [_field(cell) for cell in cells] != names:
                pairs = zip(names, cells, strict=False)
                yield number, {name: cell for name, cell in pairs if cell and name in FIELDS}
    except csv.Error as error:
        raise EvalError(f"{path}: not a table: {error}") from error


def typed(row: Row) -> Record:
    """What the same label would be in JSON. A cell that makes no sense stays text."""
    record: Record = dict(row)
    for name, cell in row.items():
        if name in WHOLE_NUMBERS:
            record[name] = _whole_number(name, cell)
        elif name in WORDS:
            record[name] = re.sub(r"[\s-]+", "_", cell.lower())
        elif name == "time" and re.fullmatch(r"\d+([.,]\d+)?", cell):
            record[name] = float(cell.replace(",", "."))
        elif name == "straddles":
            record[name] = {"true": True, "false": False}.get(cell.lower(), cell)
    return record


def _field(cell: str) -> str:
    words = (SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+", cell.lower()))
    name = "_".join(dict.fromkeys(words))  # "IP address" says it twice
    return ALIASES.get(name, name)


def _find_heading(path: Path, lines: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the number of lines up to the heading's end, and the columns' fields."""
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            names = [_field(cell) for cell in cells]
            if "sid" not in names or "src_ip" not in names:
                continue
            if twice := sorted(name for name in FIELDS if names.count(name) > 1):
                raise EvalError(f"{path}:{reader.line_num}: two columns mean '{twice[0]}'")
            return delimiter, reader.line_num, names
    raise EvalError(
        f"{path}: not JSON Lines, and no row is a heading with sid and src_ip; "
        "save a spreadsheet as CSV"
    )


def _whole_number(name: str, cell: str) -> int | str:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
        raise ValueError(f"'{name}' is {cell}, which could be thousands; format it as plain digits")
    if grouped := re.fullmatch(r"([1-9]\d{0,2}(?:[.,'\s]\d{3})+)(?:[.,]00?)?", cell):
        return int(re.sub(r"\D", "", grouped[1]))
    if scientific := re.fullmatch(r"(\d)[.,](\d+)[Ee]\+?(\d{1,2})", cell):
        if len(scientific[2]) == int(scientific[3]):
            return int(scientific[1] + scientific[2])
        raise ValueError(f"'{name}' is {cell}, which may be rounded; format it as plain digits")
    plain = re.fullmatch(r"(\d+)(?:[.,]0+)?", cell)
    return int(plain[1]) if plain else cell
