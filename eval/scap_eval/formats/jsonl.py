"""Parses records, a line or a file each, and checks their fields."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ..errors import EvalError
from .files import LARGEST_FILE_MIB, read_bytes, read_text

Record = dict[str, Any]
T = TypeVar("T")
Line = TypeVar("Line")


def read_record(path: Path, most_mib: int = LARGEST_FILE_MIB) -> Record:
    """A file that is one JSON object. Raises ValueError if it is not."""
    return parse_record(read_bytes(path, most_mib).decode("utf-8-sig"))


def non_blank(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def parse_lines(path: Path, parse: Callable[[str], T | None], errors: str = "strict") -> list[T]:
    return parse_numbered(path, non_blank(read_text(path, errors)), parse)


def parse_numbered(
    path: Path, lines: Iterable[tuple[int, Line]], parse: Callable[[Line], T | None]
) -> list[T]:
    """Parses each line, skipping None, and gives a ValueError its file and line."""
    items = []
    for number, line in lines:
        try:
            item = parse(line)
        except ValueError as error:
            raise EvalError(f"{path}:{number}: {error}") from error
        if item is not None:
            items.append(item)
    return items


def parse_record(text: str) -> Record:
    try:
        return as_record(json.loads(text), "a record")
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg} at column {error.colno}") from error
    except RecursionError as error:
        raise ValueError("JSON nested too deeply") from error


def as_record(value: object, what: str) -> Record:
    if isinstance(value, dict):
        return value
    raise ValueError(f"{what} must be a JSON object")


def check_version(record: Record, supported: int) -> None:
    version = optional(count, record, "version")
    if version is not None and version > supported:
        raise ValueError(
            f"format version {version} is newer than version {supported}, "
            "which this scap-eval reads; upgrade scap-eval"
        )


def required(record: Record, name: str) -> Any:
    if record.get(name) is None:
        raise ValueError(f"missing field '{name}'")
    return record[name]


def optional(read: Callable[[Record, str], T], record: Record, name: str) -> T | None:
    return None if record.get(name) is None else read(record, name)


def count(record: Record, name: str) -> int:
    value = required(record, name)
    # Converters from CSV leave numbers in quotes.
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    # Data frames write whole numbers so, once a column has a gap.
    if isinstance(value, float) and value.is_integer() and 0 <= value < 2**53:
        return int(value)
    if type(value) is not int or value < 0:
        raise ValueError(f"'{name}' must be a whole number, 0 or more, not {value!r}")
    return value


def seconds(record: Record, name: str) -> float:
    value = required(record, name)
    if type(value) not in (int, float) or not abs(value) < 2**63:
        raise ValueError(f"'{name}' must be a time in seconds, not {value!r}")
    return float(value)


def choice(record: Record, name: str, allowed: tuple[str, ...]) -> str | None:
    value = record.get(name)
    if value is not None and value not in allowed:
        raise ValueError(f"'{name}' must be {' or '.join(allowed)}, not {value!r}")
    return None if value is None else str(value)
