"""Suricata 8's command line and results."""

import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .bed import TOOL_TIMEOUT, Bed
from .engines.engine import RULES_DIRECTORY, Counts, Engine, Source
from .errors import EvalError
from .formats.alerts import Alert, read_eve
from .formats.logs import Logs

TRACE_HOME_NET = "[198.18.0.0/15,2001:db8::/32]"
RING_BLOCK = 128 * 1024  # Suricata's default
FRAME_OVERHEAD = 24 + 82  # what it adds to the MTU for link headers and the ring's own

# Shipped, Suricata inspects flows past the stream depth and after a TLS or SSH handshake.
BYPASS = {
    "stream.bypass": "true",
    "app-layer.protocols.tls.encryption-handling": "bypass",
    "app-layer.protocols.ssh.encryption-handling": "bypass",
}


@dataclass(frozen=True)
class Suricata(Engine):
    name = "suricata"
    ready_text = "Engine started"
    alert_file = "eve.json"
    reload_signal, reloaded_text = signal.SIGUSR2, "rule reload complete"

    home_net: str | None = None  # default: the given configuration's, or else the traces'
    stock_config: Path | None = None  # an installed engine would take the live sensor's instead

    def check(self) -> None:
        if self.capture != "scap":
            return
        usage = subprocess.run(
            [self.binary, "-h"], capture_output=True, timeout=TOOL_TIMEOUT, check=False
        )
        if b"--scap" not in usage.stdout:
            raise EvalError(
                f"{self.binary} has no --scap; install Scap, or pass --stage build/stage"
            )

    def prepare(self, source: Source, directory: Path) -> list[str]:
        self.copy_rules(directory)
        command = [str(self.binary.absolute()), "-l", str(directory)]
        command += ["-S", f"{RULES_DIRECTORY}/*.rules"]
        if config := self.config or self.stock_config:
            command += ["-c", str(config.absolute())]
        command += ["--runmode", "workers" if isinstance(source, Bed) else "single"]
        for key, value in self._settings(source).items():
            command += ["--set", f"{key}={value}"]
        return [*command, *self._capture_arguments(source, directory), *self.extra_arguments]

    def results(self, directory: Path, output: str) -> tuple[list[Alert], Counts, Logs]:
        eve = directory / self.alert_file
        alerts, logs, stats = read_eve(eve) if eve.exists() else ([], {}, {})
        if not stats:
            raise EvalError(
                "Suricata logged no statistics; its configuration needs an eve-log "
                "named eve.json with the types alert and stats"
            )
        loaders = stats.get("detect", {}).get("engines", [])
        counts = Counts(
            decoded=stats.get("decoder", {}).get("pkts", 0),
            dropped=stats.get("capture", {}).get("kernel_drops", 0),
            rules_failed=sum(loader.get("rules_failed", 0) for loader in loaders),
        )
        return alerts, counts, logs

    def _settings(self, source: Source) -> dict[str, str]:
        cache = self.work_dir.absolute() / "hyperscan"
        cache.mkdir(parents=True, exist_ok=True)
        settings = {
            "detect.sgh-mpm-caching": "yes",
            "detect.sgh-mpm-caching-path": str(cache),
            "stream.reassembly.randomize-chunk-size": "no",
            "threading.set-cpu-affinity": "no",  # it would undo the pinning
            "unix-command.enabled": "no",  # the socket's path may be a real sensor's
        }
        if self.home_net or not self.config:
            settings["vars.address-groups.HOME_NET"] = self.home_net or TRACE_HOME_NET
        if not self.config:
            settings["vars.address-groups.EXTERNAL_NET"] = "any"
        if self.is_tuned:
            settings |= BYPASS
        if self.capture != "scap" and isinstance(source, Bed):
            settings |= {
                "af-packet.0.interface": source.sensor_interface,
                "af-packet.0.threads": "1",
                "af-packet.0.tpacket-v3": "yes",
                "af-packet.0.block-size": str(RING_BLOCK),
                "af-packet.0.ring-size": str(ring_frames(self.memory, source.mtu)),
            }
        return settings

    def _capture_arguments(self, source: Source, directory: Path) -> list[str]:
        if self.capture != "scap":
            if isinstance(source, Bed):
                return [f"--af-packet={source.sensor_interface}"]
            return ["-r", str(source.absolute())]
        name = source.sensor_interface if isinstance(source, Bed) else f"file:{source.absolute()}"
        settings = self.scap_settings(directory, threads="1")
        options = ",".join(f"{key}={_quoted(value)}" for key, value in settings)
        return [f"--scap={name}", f"--capture-plugin-args={options}"]


def ring_frames(memory: int, mtu: int) -> int:
    """The ring-size, in frames, that makes Suricata map exactly this much memory."""
    frame = (mtu + FRAME_OVERHEAD + 15) // 16 * 16
    # Suricata rounds down to whole blocks and then adds one.
    return memory // RING_BLOCK * (RING_BLOCK // frame) - 1


def _quoted(value: str) -> str:
    return f'"{value}"' if re.search(r"[,\s]", value) and not value.startswith('"') else value
