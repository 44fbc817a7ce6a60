# SPDX-License-Identifier: GPL-2.0-only
"""Puts af-packet on the interfaces that Scap was to capture, and has scapctl report that."""

import fcntl
import os
import re
import socket
import subprocess

import stand_in
from command_line import CommandLine
from messages import Failure, warn

# A value may have several lines, and "len" is the one word of a filter that looks like a key.
SETTING = re.compile(r"^(?!len )([-\w.]+) = ", re.MULTILINE)
QUOTED = r'"((?:\\.|[^"\\])*)"'
SIOCGIFADDR = 0x8915
NO = ("no", "false", "off", "0")


def _given_options(text: str) -> dict[str, str]:
    """Splits name=value,name="value, quoted" as lib/config/option_list.c does."""

    def unquoted(token: str) -> str:
        return re.sub(QUOTED, lambda part: re.sub(r'\\(["\\])', r"\1", part[1]), token.strip())

    items = (item[0].partition("=") for item in re.finditer(rf'(?:{QUOTED}|[^",])+', text))
    return {unquoted(name): unquoted(value) for name, _, value in items}


class Settings:
    """Scap's options, from the same places and in the same order as the plugin takes them."""

    def __init__(self, suricata: str, line: CommandLine) -> None:
        command = [suricata, "--dump-config", *line.others]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise Failure(f"Suricata cannot read its configuration:\n{done.stdout}{done.stderr}")
        _, *parts = SETTING.split(done.stdout)
        texts = (text.strip().replace("\n", " ") for text in parts[1::2])
        self.values = dict(zip(parts[::2], texts, strict=True))
        self._given = _given_options(line.options)
        listed = [name for name in self.entries("scap") if name != "default"]
        named = self._given.get("interface")
        self.sources = line.sources or ([named] if named else listed)

    def entries(self, section: str) -> dict[str, int]:
        """The interfaces of a list, with their places in it."""
        pattern = re.compile(rf"{section}\.(\d+)\.interface")
        matches = filter(None, map(pattern.fullmatch, self.values))
        return {self.values[match[0]]: int(match[1]) for match in matches}

    def option(self, source: str, name: str) -> str:
        entries = self.entries("scap")
        keys = [f"scap.{entries[key]}.{name}" for key in (source, "default") if key in entries]
        found = [self._given.get(name), *map(self.values.get, keys)]
        return next((value for value in found if value not in (None, "(null)")), None) or ""

    def path(self, source: str, name: str, default: str) -> str | None:
        value = self.option(source, name)
        return {"": default, "auto": default, "none": None}.get(value.lower(), value)


def _has_address(label: str) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        try:
            return bool(fcntl.ioctl(any_socket, SIOCGIFADDR, label.encode().ljust(40, b"\0")))
        except OSError:
            return False


def _interfaces(source: str) -> list[str]:
    """A colon joins interfaces, or else begins the label of an address."""
    first, _, rest = source.partition(":")
    present = {name for _, name in socket.if_nameindex()}
    is_label = rest not in present and (rest.isdigit() or _has_address(source))
    return [first] if is_label else source.split(":")


def _af_packet_arguments(settings: Settings) -> list[str]:
    """A filter may keep traffic out of the logs on purpose, so it holds here too."""
    words, entries = [], settings.entries("af-packet")
    filters = {
        interface: settings.option(source, "bpf-filter")
        for source in settings.sources
        for interface in _interfaces(source)
    }
    for interface, expression in filters.items():
        words.append(f"--af-packet={interface}")
        if expression:
            place = entries.setdefault(interface, max(entries.values(), default=-1) + 1)
            # An entry's own value is its first key, and Suricata crashes on one that has none.
            words += ["--set", f"af-packet.{place}=interface"]
            words += ["--set", f"af-packet.{place}.interface={interface}"]
            words += ["--set", f"af-packet.{place}.bpf-filter={expression}"]
    # The service lacks the right to lock a ring of any size.
    for key in settings.values:
        if re.fullmatch(r"af-packet\.\d+\.mmap-locked", key):
            words += ["--set", f"{key}=no"]
    return words


def _announce(settings: Settings, source: str, reason: str) -> None:
    logs = settings.values.get("default-log-dir", "/var/log/suricata").rstrip("/")
    ledger = settings.path(source, "ledger", f"{logs}/scap-ledger.jsonl")
    path = settings.path(source, "stats-file", "")
    try:
        if path is not None:
            stand_in.write(path, source, reason, ledger and os.path.realpath(ledger))
    except OSError as error:
        warn(f"scapctl will not show the fallback on {source}: {error}")


def prepare(suricata: str, line: CommandLine, reason: str) -> list[str]:
    """Returns Suricata's arguments."""
    settings = Settings(suricata, line)
    if not settings.sources:
        raise Failure("no interface to capture; use --scap=INTERFACE, or a scap list in scap.yaml")
    if any(source.startswith("file:") for source in settings.sources):
        raise Failure('only a live capture falls back; "suricata -r" reads a file without Scap')
    if "-T" not in line.others:
        # The files take the names of the plugin's captures, and it joins what Suricata does.
        is_joined = settings.values.get("livedev.use-for-tracking", "").lower() in NO
        for source in [":".join(settings.sources)] if is_joined else settings.sources:
            _announce(settings, source, reason)
    return _af_packet_arguments(settings) + line.others
