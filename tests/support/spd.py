"""Snort with the spd preprocessor."""

import re

import pytest

from .engines import MARKER_RULE, Snort
from .paths import SNORT, SPD
from .skips import NO_SNORT
from .traffic import json_lines, saved

needs_spd = pytest.mark.skipif(
    not (SNORT and SPD.exists()), reason="Snort's headers are not installed" if SNORT else NO_SNORT
)


def marker_rules(*markers, options="flow:established;"):
    """One rule for each, with sids from 1."""
    return "\n".join(
        f'alert tcp any any -> any any (msg:"m"; {options} content:"{marker}"; sid:{sid};)'
        for sid, marker in enumerate(markers, 1)
    )


def printed_counts(output):
    block = output[output.rindex("SPD Preprocessor Statistics") :].split("=====")[0]
    return {name: int(value) for name, value in re.findall(r"(?m)^ *([\w ]+): +(\d+)$", block)}


class SpdSnort(Snort):
    """It has a stock DAQ unless told to use scap's."""

    def __init__(self, directory, spd, rules=MARKER_RULE, scap=False):
        super().__init__(directory, rules)
        self.scap = scap
        self.spd_file = directory / "spd.jsonl"
        with self.config.open("a") as config:
            config.write(f"dynamicpreprocessor file {SPD}\ninclude spd.conf\n")
        self.configure(spd)

    def configure(self, spd):
        """None leaves the preprocessor out."""
        line = "" if spd is None else f"preprocessor spd: {spd}" if spd else "preprocessor spd"
        (self.directory / "spd.conf").write_text(f"# Line 1.\n{line}\n")

    def reload(self, running, spd):
        self.configure(spd)
        before = running.output().count(self.reloaded)
        running.send(self.reload_signal)
        running.wait_for_output(self.reloaded, before + 1)

    def command(self, source, *arguments, options=()):
        if self.scap:
            return super().command(source, *arguments, options=options)
        if isinstance(source, str):
            capture = ["--daq", "afpacket", "--daq-var", "buffer_size_mb=8", "-i", source]
        else:
            capture = ["--daq", "pcap", "-r", source]
        return [*self.base_command(), *capture, *arguments]

    def inspect(self, frames, *arguments):
        return self.read(saved(self.directory / "input.pcap", frames), *arguments)

    def sids(self):
        return {sid for sid, _ in self.alerts()}

    def records(self):
        return json_lines(self.spd_file)
