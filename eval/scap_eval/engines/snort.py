"""Snort 2.9's command line and results."""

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

# Stop inspecting a packet after 250 us: the value in the snort.conf that Snort ships.
FAST_PATH = "config ppm: max-pkt-time 250, fastpath-expensive-packets"

SPD_STATS_FILE = "spd-stats.jsonl"


@dataclass(frozen=True)
class Snort(DaqEngine):
    name = "snort"
    alert_file = "alert"
    reload_signal, reloaded_text = signal.SIGHUP, "Reload Complete"
    own_config, own_daq_dir = "snort.conf", "lib/daq"

    spd_library: Path | None = None  # loads the SPD preprocessor
    spd_options: str = ""

    def check(self) -> None:
        super().check()
        if self.spd_library and not self.spd_library.is_file():
            raise EvalError(f"{self.spd_library} was not found; run make spd, or pass --stage DIR")

    def working_directory(self, directory: Path) -> Path:
        # Snort looks for a configuration's relative includes here first.
        return self.config.absolute().parent if self.config else directory

    def prepare(self, source: Source, directory: Path) -> list[str]:
        config = self._write_config(directory)
        command = [str(self.binary.absolute()), "-c", str(config), "-l", str(directory)]
        command += ["-A", "fast", "-K", "none", "-U", "-y"]
        command += ["-H"]  # fixed hash seeds and flush points, so that alerts repeat
        if self.spd_library:
            # Not in the configuration, which cannot quote a path.
            command += ["--dynamic-preprocessor-lib", str(self.spd_library.absolute())]
        if isinstance(source, Bed):
            command += ["-i", source.sensor_interface]
            if source.mtu > DEFAULT_MTU:
                command += ["-P", str(source.mtu + ETHERNET_HEADER)]
        else:
            command += ["-r", str(source.absolute())]
        return [*command, *self.daq_arguments(source, directory), *self.extra_arguments]

    def results(self, directory: Path, output: str) -> tuple[list[Alert], Counts, None]:
        totals = re.search(
            r"Packet I/O Totals:.*?Analyzed: +(\d+).*?Dropped: +(\d+)", output, re.DOTALL
        )
        if not totals:
            raise EvalError("Snort printed no packet totals; is it Snort 2.9, and not set quiet?")
        log = directory / self.alert_file
        alerts = read_alerts(log, errors=RULE_BYTES) if log.exists() else []
        return alerts, Counts(int(totals[1]), int(totals[2])), None

    def _write_config(self, directory: Path) -> Path:
        # Snort looks for files such as unicode.map beside the outermost configuration, and its
        # include cannot quote a path. So ours sits among links to the user's files.
        config = directory / "config" / "scap-eval.conf"
        config.parent.mkdir()
        lines = []
        if self.config:
            links = {path.name: path for path in self.config.absolute().parent.iterdir()}
            links["scap-eval-base.conf"] = self.config.absolute()
            links.pop(config.name, None)
            for name, target in links.items():
                (config.parent / name).symlink_to(target)
            lines.append("include scap-eval-base.conf")
        if self.is_tuned:
            lines.append(FAST_PATH)
        if self.spd_library:
            stats = directory / SPD_STATS_FILE
            lines.append(f'preprocessor spd: stats_file "{stats}" {self.spd_options}')
        for path in self.copy_rules(directory):
            lines.append(f"include ../{path.relative_to(directory)}")
        config.write_text("\n".join(lines) + "\n")
        return config
