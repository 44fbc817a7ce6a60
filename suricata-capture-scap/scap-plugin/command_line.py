# SPDX-License-Identifier: GPL-2.0-only
"""The command line of suricata-scap, and its meaning for a Suricata that has no --scap."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from messages import Failure

OPTIONS = "--capture-plugin-args"


@dataclass
class CommandLine:
    sources: list[str] = field(default_factory=list)
    options: str = ""
    others: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, words: list[str]) -> Self:
        line, captures = cls(), False
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            if word in ("-i", OPTIONS):
                equals, value = "=", next(rest, "")
            if name == OPTIONS:
                line.options = value
            elif name in ("--scap", "-i"):
                if equals and not value:
                    raise Failure(f"{name} needs the name of an interface")
                captures = True
                line.sources += [value] if equals else []
            else:
                line.others.append(word)
        if not captures:
            raise Failure("give --scap=INTERFACE, or --scap for the interfaces in scap.yaml")
        return line

    def with_plugin(self, plugin: Path) -> list[str]:
        """A name in place of a number leaves the configuration's own plugins in the list."""
        words = ["--capture-plugin=scap", "--set", f"plugins.scap={plugin}"]
        for number, source in enumerate(self.sources):
            words += ["--set", f"scap-sources.{number}={source}"]
        if self.options:
            words.append(f"{OPTIONS}={self.options}")
        return words + self.others
