"""Snort 3's command line and results."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from ..bed import Bed
from ..errors import EvalError
from ..formats.alerts import Alert, read_alerts
from ..formats.files import RULE_BYTES
from ..trace import DEFAULT_MTU, ETHERNET_HEADER
from .daq import DaqEngine
from .engine import Counts, Source
from .versions import banner

# These chunks follow the configuration. They hold no path and nothing else from the user.
ALERTS_TO_FILE = "alert_fast = { file = true }"
TUNING = (
    "search_engine = search_engine or {}",
    "search_engine.search_method = 'hyperscan'",
    "detection = detection or {}",
    "detection.hyperscan_literals = true",
    "detection.pcre_to_regex = true",
    # The time that a packet may take stays as shipped, which is 500 us.
    "latency = latency or {}",
    "latency.packet = latency.packet or {}",
    "latency.packet.fastpath = true",
)
SCAP_RUNS = "scap: the capture runs"
INPUT_LINK = "input.pcap"
LARGEST_SNAPLEN = 65535
ERROR = re.compile(r"^(?:ERROR:|Error|Couldn't) .*", re.MULTILINE)
DAQ_COUNTS = re.compile(r"^daq\n((?: +\w+: \d+.*\n)+)", re.MULTILINE)


@dataclass(frozen=True)
class Snort3(DaqEngine):
    name = "snort3"
    alert_file = "alert_fast.txt"
    reload_signal, reloaded_text = signal.SIGHUP, "== reload complete"
    own_config, own_daq_dir = "snort3.lua", "lib/daq3"

    def check(self) -> None:
        super().check()
        if self.is_tuned and "Hyperscan" not in banner(self.binary):
            raise EvalError(
                f"{self.binary} was built without Hyperscan, which the tuned capture needs"
            )

    def is_ready(self, source: Source, output: str) -> bool:
        # It announces itself before it has set the DAQ up, and is idle during a part of that.
        if self.capture == "scap" and isinstance(source, Bed):
            return SCAP_RUNS in output
        return super().is_ready(source, output)

    def first_error(self, output: str) -> str | None:
        # It goes on after an error, and prints statistics last.
        error = ERROR.search(output)
        return error[0].strip() if error else None

    def prepare(self, source: Source, directory: Path) -> list[str]:
        assert self.config
        # Snort 3 does not flush what it prints, so a file would show nothing of it until its exit.
        command = ["stdbuf", "-oL", str(self.binary.absolute()), "-c", str(self.config.absolute())]
        command += ["-l", str(directory), "-A", "fast", "-U", "-y"]
        command += ["-H"]  # fixed hash seeds and flush points, so that alerts repeat
        command += ["--lua", "; ".join([ALERTS_TO_FILE, *TUNING * self.is_tuned, ""])]
        # Snort splits the paths of rules and captures at spaces, so both get plain, relative names.
        for path in self.copy_rules(directory):
            command += ["-R", str(path.relative_to(directory))]
        if isinstance(source, Bed):
            command += ["-i", source.sensor_interface]
            if source.mtu > DEFAULT_MTU:
                command += ["-s", str(source.mtu + ETHERNET_HEADER)]
        else:
            (directory / INPUT_LINK).unlink(missing_ok=True)
            (directory / INPUT_LINK).symlink_to(source.absolute())
            # Unlike Snort 2.9, it cuts the frames of a file to its own snap length.
            command += ["-r", INPUT_LINK, "-s", str(LARGEST_SNAPLEN)]
        return [*command, *self.daq_arguments(source, directory), *self.extra_arguments]

    def results(self, directory: Path, output: str) -> tuple[list[Alert], Counts, None]:
        if "Packet Statistics" not in output:
            raise EvalError("Snort 3 printed no packet statistics; is it set quiet?")
        # A counter that is zero is left out, and so is a module that has no other.
        block = "".join(DAQ_COUNTS.findall(output)[-1:])
        counts = {name: int(value) for name, value in re.findall(r"(\w+): (\d+)", block)}
        # With several packet threads, each writes a file with its number in front.
        logs = sorted(directory.glob(f"*{self.alert_file}"))
        alerts = [alert for log in logs for alert in read_alerts(log, errors=RULE_BYTES)]
        return alerts, Counts(counts.get("analyzed", 0), counts.get("dropped", 0)), None
