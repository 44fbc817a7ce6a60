"""What an engine's program says about itself."""

import re
import subprocess
from functools import cache
from pathlib import Path

from ..bed import TOOL_TIMEOUT


@cache
def banner(program: Path) -> str:
    """Its version and those of its libraries. Every engine prints them for -V."""
    done = subprocess.run(
        [program.absolute(), "-V"], capture_output=True, timeout=TOOL_TIMEOUT, check=False
    )
    return (done.stdout + done.stderr).decode(errors="replace")


def version_of(program: Path) -> str | None:
    version = re.search(r"[Vv]ersion (\S+)", banner(program))
    return version[1] if version else None


def is_snort3(program: Path) -> bool:
    return (version_of(program) or "").startswith("3.")
