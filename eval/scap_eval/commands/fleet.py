"""scap-eval demo-fleet."""

import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

from ..bed import require_bed
from ..engines.locate import find_stage, make_engine
from ..errors import EvalError
from ..formats.jsonl import Record
from ..rig.process import require_tool
from .options import add_file, add_rules, add_set_up
from .parser import Parser

# It is named by its place, since it needs scap-traces and the command line must work without.
DEMO = f"{__package__.rpartition('.')[0]}.fleet.demo:demo"


def demo_options(parser: Parser) -> None:
    add_rules(parser, "--rules", required=True)
    add_file(parser, "--nats-server", "default: the one on PATH")
    add_set_up(parser)


def demo_command(options: Namespace) -> Record:
    require_bed()
    programs = find_stage(options) / "bin"
    if not (programs / "scap-agent").exists():
        raise EvalError(f"{programs} has no scap-agent; install libnats-dev, and run make")
    try:
        demo = resolve_name(DEMO)
    except ImportError as error:
        raise EvalError(f"the demo needs scap-traces: {error}") from error
    server = options.nats_server or Path(require_tool("nats-server"))
    engine = make_engine("suricata", options.rules, options)
    with ExitStack() as stack:
        # Not in /tmp, which may be memory: the spool needs a disk.
        parent = options.keep or options.work_dir
        parent.mkdir(parents=True, exist_ok=True)
        if options.keep:
            directory = tempfile.mkdtemp(prefix="fleet-", dir=parent)
        else:
            directory = stack.enter_context(tempfile.TemporaryDirectory("", "fleet-", parent))
        result: Record = demo(programs, server, Path(directory), engine)
    return result
