# SPDX-License-Identifier: GPL-2.0-only
"""Finds out whether a plugin fits a Suricata, by having the two detect something in a file.

The trial has a configuration of its own. A mistake in the sensor's must stop the sensor with
Suricata's message, and not pass for a plugin that does not fit.
"""

import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from command_line import CommandLine

PATIENCE_SECONDS = 120
SYN, PUSH, ACK, FIN = 0x02, 0x08, 0x10, 0x01
RULE = 'alert http any any -> any any (msg:"scap trial"; http.uri; content:"/trial"; sid:1;)\n'
# The second segment completes the target, so only a reassembled stream can match.
EXCHANGE = [
    (True, SYN, b""),
    (False, SYN | ACK, b""),
    (True, PUSH | ACK, b"GET /tr"),
    (True, PUSH | ACK, b"ial HTTP/1.1\r\nHost: a.example\r\n\r\n"),
    (False, FIN | ACK, b"HTTP/1.1 204 No Content\r\n\r\n"),
    (True, FIN | ACK, b""),
    (False, ACK, b""),
]
CONFIGURATION = """%YAML 1.1
---
classification-file: /dev/null
reference-config-file: /dev/null
threshold-file: /dev/null
mpm-algo: ac
spm-algo: bm
app-layer: {protocols: {http: {enabled: yes}}}
logging: {default-log-level: notice, outputs: [console: {enabled: yes}]}
outputs: [fast: {enabled: yes, filename: fast.log}]
"""


class Misfit(Exception):
    """Says why a plugin cannot be used."""


def _capture_file() -> bytes:
    """It has no checksums, and its link type is raw IP."""
    content = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)
    hosts = {True: bytes([198, 18, 0, 1]), False: bytes([198, 19, 0, 1])}
    ports, sent = {True: 40000, False: 80}, {True: 1000, False: 5000}
    for number, (side, flags, data) in enumerate(EXCHANGE):
        peer, size = not side, 40 + len(data)
        acknowledged = sent[peer] if flags & ACK else 0
        content += struct.pack("<IIII", 1_700_000_000, number, size, size)
        content += struct.pack("!BxH4xBB2x", 0x45, size, 64, 6) + hosts[side] + hosts[peer]
        content += struct.pack("!HHII", ports[side], ports[peer], sent[side], acknowledged)
        content += struct.pack("!BBH4x", 0x50, flags, 65535) + data
        sent[side] += len(data) + bool(flags & (SYN | FIN))
    return content


def _explain(status: int, output: str) -> str:
    if refusal := re.search(r"scap: (the plugin was built for [^;\n]*)", output):
        return refusal[1]
    if unloadable := re.search(r"Failed to open \S+ as a plugin: (.*)", output):
        return f"Suricata cannot load the plugin: {unloadable[1]}"
    if status < 0:
        return f"Suricata died of signal {-status} in a trial with the plugin"
    if error := re.search(r"^(?:E|Error): (.*)", output, re.MULTILINE):
        return f"Suricata failed in a trial with the plugin: {error[1]}"
    return "Suricata did not detect the test request in a trial with the plugin"


def _attempt(suricata: str, plugin: Path, directory: Path) -> None:
    (directory / "trial.yaml").write_text(CONFIGURATION)
    (directory / "trial.rules").write_text(RULE)
    (directory / "trial.pcap").write_bytes(_capture_file())
    others = ["-c", f"{directory}/trial.yaml", "-S", f"{directory}/trial.rules"]
    others += ["-l", str(directory), "--data-dir", str(directory), "-k", "none"]
    line = CommandLine([f"file:{directory}/trial.pcap"], "memory=16M", others)
    # With NOTIFY_SOCKET, the trial would tell systemd that the sensor is ready.
    environment = {k: v for k, v in os.environ.items() if not re.match("NOTIFY_SOCKET|SC_LOG", k)}
    done = subprocess.run(
        [suricata, *line.with_plugin(plugin)],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=PATIENCE_SECONDS,
    )
    alerts = directory / "fast.log"
    if done.returncode != 0 or not alerts.exists() or "scap trial" not in alerts.read_text():
        raise Misfit(_explain(done.returncode, done.stdout))


def require_fit(suricata: str, plugin: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="scap-plugin-") as directory:
            _attempt(suricata, plugin, Path(directory))
    except subprocess.TimeoutExpired:
        raise Misfit("Suricata hung in a trial with the plugin") from None
    except OSError as error:
        # A full disk is no reason to leave the link unwatched.
        raise Misfit(f"the plugin could not be tried: {error}") from None


def choose_plugin(suricata: str, plugins: list[Path]) -> Path:
    """Returns the first that fits. If none does, the reason is that of the first."""
    misfits = []
    for plugin in filter(os.path.exists, plugins):
        try:
            require_fit(suricata, plugin)
        except Misfit as misfit:
            misfits.append(misfit)
        else:
            return plugin
    raise misfits[0] if misfits else Misfit(f"there is no {plugins[-1]}")
