"""Everything that is printed passes through here, so that input stays text."""

import sys
import time
from collections.abc import Sequence

_STARTED = time.monotonic()


def printable(text: str) -> str:
    """Spells out control and bidirectional characters, which a terminal would obey."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {printable(text)}", file=sys.stderr, flush=True)


def complain(text: str, program: str = "scap-eval") -> None:
    print("\n".join(map(printable, f"{program}: {text}".split("\n"))), file=sys.stderr)


def table(rows: Sequence[Sequence[object]], text_columns: int = 1) -> None:
    """The first row is the heading. The leading columns align left and the others right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    say()
    for row in cells:
        padded = (
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        say("  ".join(padded).rstrip())
