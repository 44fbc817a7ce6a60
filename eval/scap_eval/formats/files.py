"""Reads the user's files, plain or gzipped, within limits (docs/evaluation.md)."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import EvalError

GZIP_MAGIC = b"\x1f\x8b"
LONGEST_LINE_MIB = 16
LARGEST_FILE_MIB = 512  # of those that are read whole

# Rule files are bytes, which an engine copies into its output as they are. They are shown escaped.
RULE_BYTES = "backslashreplace"


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    except UnicodeDecodeError as error:
        raise EvalError(f"{path}: this is not UTF-8; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise EvalError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path, errors: str = "strict") -> Iterator[str]:
    """Yields every line. Blank lines count toward the next one's length, so that they end too."""
    with _opened(path) as file, io.TextIOWrapper(file, "utf-8-sig", errors) as text:
        number, room = 1, LONGEST_LINE_MIB << 20
        while line := text.readline(room + 1):
            if len(line) > room:
                raise EvalError(f"{path}:{number}: the line is longer than {LONGEST_LINE_MIB} MiB")
            yield line
            number += 1
            room = room - len(line) if line.isspace() else LONGEST_LINE_MIB << 20


def read_bytes(path: Path, most_mib: int = LARGEST_FILE_MIB) -> bytes:
    with _opened(path) as file:
        data = file.read((most_mib << 20) + 1)
    if len(data) > most_mib << 20:
        raise EvalError(f"{path}: the file is larger than {most_mib} MiB")
    return data
