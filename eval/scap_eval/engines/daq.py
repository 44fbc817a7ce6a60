"""What Snort 2.9 and Snort 3 share: each takes its packets from a DAQ module."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ..bed import Bed
from ..errors import EvalError
from .engine import MIB, Engine, Source

DAQ = "daq_scap.so"


@dataclass(frozen=True)
class DaqEngine(Engine):
    ready_text = "Commencing packet processing"
    own_config: ClassVar[str]  # the project's, among its rules
    own_daq_dir: ClassVar[str]  # under the stage

    daq_dir: Path | None = None  # holds daq_scap.so

    def check(self) -> None:
        if self.config is None:
            raise EvalError(
                f"{self.proper_name} needs a configuration; "
                f"pass --{self.name}-config rules/{self.own_config}"
            )
        if self.capture == "scap" and not (self.daq_dir and (self.daq_dir / DAQ).is_file()):
            raise EvalError(
                f"{DAQ} was not found in {self.daq_dir}; install Scap, or pass --stage build/stage"
            )

    def daq_arguments(self, source: Source, directory: Path) -> list[str]:
        if self.capture == "scap":
            arguments = ["--daq", "scap"]
            if self.daq_dir:
                arguments += ["--daq-dir", str(self.daq_dir.absolute())]
            for key, value in self.scap_settings(directory):
                arguments += ["--daq-var", f"{key}={value}"]
            return arguments
        if isinstance(source, Bed):
            return ["--daq", "afpacket", "--daq-var", f"buffer_size_mb={self.memory // MIB}"]
        return ["--daq", "pcap"]
