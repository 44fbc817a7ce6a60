#!/usr/bin/python3 -EsB
# SPDX-License-Identifier: GPL-2.0-only
"""Runs the system's Suricata with Scap's plugin, or on stock capture if the plugin does not fit."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

import fallback
import rebuild
from command_line import CommandLine
from messages import Failure, say, warn
from trial import Misfit, choose_plugin

PACKAGED = Path(__file__).resolve().parent / "scap.so"
REMEDY = 'To get Scap back, run "scap-plugin rebuild" as root'
EXIT_MISFIT = 3


def run(suricata: str, plugins: list[Path], words: list[str]) -> NoReturn:
    """Suricata takes over this process, so a service manager's signals reach it directly."""
    line = CommandLine.parse(words)
    try:
        arguments = line.with_plugin(choose_plugin(suricata, plugins))
    except Misfit as misfit:
        warn(f"{misfit}. Suricata runs on stock af-packet capture, without Scap. {REMEDY}")
        arguments = fallback.prepare(suricata, line, str(misfit))
    os.execvp(suricata, [suricata, *arguments])


def check(suricata: str, plugins: list[Path]) -> int:
    try:
        say(f"{choose_plugin(suricata, plugins)} fits {suricata}")
    except Misfit as misfit:
        warn(f"{misfit}. Suricata will start on stock af-packet capture, without Scap. {REMEDY}")
        return EXIT_MISFIT
    return 0


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="scap-plugin", description=__doc__, allow_abbrev=False)
    top.add_argument("--suricata", default="/usr/bin/suricata", metavar="PROGRAM")
    top.add_argument(
        "--plugin", action="append", type=Path, metavar="FILE", help="try only these, in this order"
    )
    commands = top.add_subparsers(dest="command", required=True)
    # No word after "run" begins with this prefix, so all are left for Suricata.
    starting = commands.add_parser(
        "run", prefix_chars="\0", add_help=False, help="start Suricata; takes its arguments"
    )
    starting.add_argument("words", nargs=argparse.REMAINDER)
    commands.add_parser("check", help="say whether the plugin fits")
    building = commands.add_parser("rebuild", help="build the plugin for the installed Suricata")
    building.add_argument("-y", "--yes", action="store_true", help="let apt install unasked")
    building.add_argument("--no-restart", action="store_true", help="leave the service as it runs")
    building.add_argument("--dsc", type=Path, metavar="FILE", help="Suricata's source package")
    return top


def main() -> int:
    given = parser().parse_args()
    plugins = [path.absolute() for path in given.plugin or (rebuild.REBUILT, PACKAGED)]
    try:
        if given.command == "run":
            run(given.suricata, plugins, given.words)
        if given.command == "check":
            return check(given.suricata, plugins)
        rebuild.build(given.suricata, given.dsc, ask=not given.yes)
        rebuild.resume(restart=not given.no_restart)
    except (Failure, OSError) as error:
        print(f"scap-plugin: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
