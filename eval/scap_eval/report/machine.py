"""What a report says about the machine and the engines."""

import os
import platform
import re
import subprocess
from pathlib import Path

from ..bed import TOOL_TIMEOUT
from ..engines.engine import Engine


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores, {model[1] if model else platform.machine()}, Linux {platform.release()}"


def engine_version(engine: Engine) -> str:
    done = subprocess.run(
        [engine.binary, "-V"], capture_output=True, text=True, timeout=TOOL_TIMEOUT, check=False
    )
    version = re.search(r"[Vv]ersion (\S+)", done.stdout + done.stderr)
    return version[1] if version else "of unknown version"
