"""Copies rule files into a run's directory, with the lists that their rules load."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..formats.rules import read_rules

LOADED_LIST = re.compile(rb"([;(]\s*data(?:set|rep)\s*:[^;\n]*?,\s*load\s+)([^\s,;]+)")


def copy_rules(paths: Sequence[Path], target: Path) -> list[Path]:
    """Unpacks the files under names that are safe in every engine's configuration."""
    target.mkdir()
    copies = []
    for number, path in enumerate(paths):
        copies.append(target / f"{number:03}-{_safe(path)}.rules")
        copies[-1].write_bytes(_with_lists(path, target))
    return copies


def loaded_lists(path: Path) -> list[Path]:
    """The files that this one's rules load from beside it."""
    names = [match[2] for match in _loads(read_rules(path))]
    return sorted({found for name in names if (found := _beside(path, name))})


def _with_lists(path: Path, target: Path) -> bytes:
    """Suricata and scap's triage both look for a list beside the rule file, so it moves too."""

    def copy(match: re.Match[bytes]) -> bytes:
        if not (source := _beside(path, match[2])):
            return match[0]
        # Named for its place, because two directories may each have a list of one name.
        name = f"{hashlib.sha256(bytes(source)).hexdigest()[:8]}-{_safe(source)}.lst"
        if not (target / name).exists():
            shutil.copyfile(source, target / name)
        return match[1] + name.encode()

    text = read_rules(path)
    return LOADED_LIST.sub(copy, text) if _loads(text) else text


def _loads(text: bytes) -> list[re.Match[bytes]]:
    # The plain search spares a large set without lists the pattern's second of time.
    return list(LOADED_LIST.finditer(text)) if b"dataset" in text or b"datarep" in text else []


def _beside(path: Path, name: bytes) -> Path | None:
    given = Path(name.decode(errors="surrogateescape"))
    found = path.parent / given
    return found.resolve() if not given.is_absolute() and found.is_file() else None


def _safe(path: Path) -> str:
    return re.sub(r"[^\w-]", "_", path.name.split(".")[0], flags=re.ASCII)
