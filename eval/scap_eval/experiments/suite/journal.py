"""Keeps each finished measurement, so that an interrupted suite goes on where it stopped."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from ...errors import EvalError
from ...formats.jsonl import Record, check_version, read_record

VERSION = 1


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_files(paths: Iterable[Path]) -> str:
    return digest([_digest_file(path) for path in paths])


def _digest_file(path: Path) -> str:
    if not path.is_file():
        raise EvalError(f"{path}: not a regular file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_whole(path: Path, record: Record) -> None:
    partial = path.with_suffix(".part")
    partial.write_text(json.dumps(record, indent=1) + "\n")
    partial.replace(path)


class Journal:
    """Measurements made under another set-up are never reused."""

    def __init__(self, directory: Path, set_up: object) -> None:
        self.set_up = digest(set_up)
        self._directory = directory / self.set_up
        self._directory.mkdir(parents=True, exist_ok=True)
        self._renewed: set[Path] | None = None

    def renew(self) -> None:
        """From now on each step is measured once more, but no basis is."""
        self._renewed = set()

    def clear(self) -> None:
        shutil.rmtree(self._directory)
        self._directory.mkdir()

    def step(self, key: object, measure: Callable[[], Record]) -> Record:
        """The stored result, unless there is none or it was invalid."""
        path = self._path(key)
        if self._renewed is not None and path not in self._renewed:
            self._renewed.add(path)
            path.unlink(missing_ok=True)
        return self.basis(key, measure)

    def basis(self, key: object, measure: Callable[[], Record]) -> Record:
        """A step that other experiments' results rest on."""
        path = self._path(key)
        if (stored := _read(path)) is not None and not stored.get("invalid"):
            return stored
        result = measure()
        write_whole(path, {"version": VERSION, "key": key, "result": result})
        return result

    def _path(self, key: object) -> Path:
        return self._directory / f"{digest(key)}.json"


def _read(path: Path) -> Record | None:
    try:
        record = read_record(path) if path.exists() else {}
        check_version(record, VERSION)
    except ValueError:
        return None
    return record.get("result")
