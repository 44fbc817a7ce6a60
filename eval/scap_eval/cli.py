"""The scap-eval command."""

import io
import json
import os
import platform
import signal
import sys
import time
from collections.abc import Sequence

from .errors import EvalError
from .experiments import commands, discarding_commands, paging_commands, report_commands
from .options import build_parser
from .rig.process import unwind_on_signals
from .terminal import complain

COMMANDS = (
    commands.COMMANDS
    | paging_commands.COMMANDS
    | discarding_commands.COMMANDS
    | report_commands.COMMANDS
)
RESULT_VERSION = 1
EXIT_ERROR = 1
EXIT_INVALID = 3  # argparse has taken 2


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a rule's message, in an ASCII locale
    options = build_parser().parse_args(arguments)
    header = {
        "version": RESULT_VERSION,
        "command": options.command,
        "arguments": list(arguments),
        "time": time.time(),
        "machine": {
            "kernel": platform.release(),
            "architecture": platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
        },
    }
    try:
        with unwind_on_signals():
            result = COMMANDS[options.command](options)
        if options.json:
            options.json.write_text(json.dumps(header | result, indent=1) + "\n")
    except BrokenPipeError:
        # The reader has gone; this keeps Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (EvalError, OSError) as error:
        complain(str(error))
        return EXIT_ERROR
    except KeyboardInterrupt:
        complain("interrupted")
        return 128 + signal.SIGINT
    return 0 if result["valid"] else EXIT_INVALID
