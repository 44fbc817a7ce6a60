"""Reads from a rule's text what it needs of the traffic, and what its threshold tracks."""

import codecs
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .files import read_bytes

LARGEST_RULES_MIB = 256
SID = re.compile(rb"[;(]\s*sid\s*:\s*(\d{1,10})\s*[;)]")
OPTION = re.compile(r"((?:[^;\\]|\\.)+)", re.DOTALL)
ADDRESS = re.compile(r"\d\.\d|:")
# A label's "match" for each thing that a threshold can track.
TRACKED = {"by_src": "source", "by_dst": "destination", "by_both": "hosts", "by_rule": "rule"}
PAYLOAD_TESTS = {"pcre", "byte_test", "byte_jump", "byte_math", "isdataat", "urilen", "bsize"}
# A class for each protocol, which a rule names in its header or at the start of a keyword.
PROTOCOLS = {
    "dns": ("dns", "mdns"),
    "quic": ("quic",),
    "tls": ("tls", "ssl"),
    "http": ("http", "http1", "http2", "uricontent"),
    "dcerpc": ("dcerpc", "dce"),
    "smb": ("smb",),
}

Options = list[tuple[str, str]]


class Rule(NamedTuple):
    rule_class: str
    match: str | None = None  # None is the flow


UNKNOWN = Rule("unknown")


class Rules:
    """Only the rules that alert are parsed, since a set has tens of thousands."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._texts: dict[int, bytes] = {}
        self._parsed: dict[int, Rule] = {}
        for path in paths:
            for line in read_rules(path).replace(b"\\\n", b"").split(b"\n"):
                if not line.lstrip().startswith(b"#") and (sid := SID.search(line)):
                    self._texts.setdefault(int(sid[1]), line)

    def __getitem__(self, sid: int) -> Rule:
        if sid not in self._parsed and sid in self._texts:
            self._parsed[sid] = parse_rule(self._texts[sid].decode(errors="replace"))
        return self._parsed.get(sid, UNKNOWN)


def read_rules(path: Path) -> bytes:
    """Rules stay bytes. The engines stumble over what an editor on Windows adds to them."""
    data = read_bytes(path, LARGEST_RULES_MIB)
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") + b"\n"


def index_rules(paths: Sequence[Path]) -> Rules:
    """Every run of an experiment asks for the same files."""
    return _index(tuple((path.absolute(), path.stat().st_mtime_ns) for path in paths))


@lru_cache(maxsize=4)
def _index(files: tuple[tuple[Path, int], ...]) -> Rules:
    return Rules([path for path, _ in files])


def parse_rule(text: str) -> Rule:
    header, _, body = text.partition("(")
    options = [
        (name.strip().lower(), value.strip())
        for name, _, value in (item.partition(":") for item in OPTION.findall(body.rstrip(") \t")))
    ]
    limits = " ".join(value for name, value in options if name in ("threshold", "detection_filter"))
    track = re.search(r"track\s+(\w+)", limits)
    return Rule(_classify(header, options), TRACKED.get(track[1]) if track else None)


def _classify(header: str, options: Options) -> str:
    """The first need that applies, from those that a search for literals serves worst."""
    names = {name for name, _ in options}
    words = {re.split(r"[._]", name)[0] for name in names} | set(header.lower().split()[1:2])
    has_literal = any(
        name in ("content", "uricontent") and not value.startswith("!") for name, value in options
    )
    needs_payload = has_literal or bool(names & PAYLOAD_TESTS)
    for name, value in options:
        if name == "metadata" and (given := re.search(r"(?:^|,)\s*scap_class\s+([\w-]+)", value)):
            return given[1]
    if "iprep" in names or (names & {"dataset", "datarep"} and "ip" in _buffers(names)):
        return "address-list"
    if names & {"dataset", "datarep"}:
        return "dns-dataset" if "dns" in words else "sni-dataset" if _has_sni(names) else "dataset"
    if words & {"ja3", "ja3s", "ja4"}:
        return "ja4" if "ja4" in words else "ja3"
    if any(_counts(name, value) for name, value in options):
        return "threshold" if needs_payload else "scan"
    if any(name.endswith("bits") and value.startswith("isset") for name, value in options):
        return "flowbits"
    if not has_literal and needs_payload:
        return "pattern-only"
    if not has_literal and ADDRESS.search(" ".join(_addresses(header))):
        return "address-list"
    for rule_class, prefixes in PROTOCOLS.items():
        if words.intersection(prefixes):
            return rule_class
    return "literal" if has_literal else "header-only"


def _buffers(names: set[str]) -> set[str]:
    return {name.partition(".")[0] for name in names if "." in name}


def _has_sni(names: set[str]) -> bool:
    return any(name.endswith("sni") for name in names)


def _addresses(header: str) -> list[str]:
    """The source and the destination, without the ports, whose ranges have colons too."""
    fields = re.sub(r"\s*,\s*", ",", re.sub(r"(?<=\[)\s+|\s+(?=\])", "", header)).split()
    return fields[2:3] + fields[5:6]


def _counts(name: str, value: str) -> bool:
    """Whether it takes several matches to alert. A mere limit alerts on the first."""
    if name == "detection_filter":
        return True
    count = re.search(r"count\s+(\d{1,10})", value) if name == "threshold" else None
    return bool(count and int(count[1]) > 1 and re.search(r"type\s+(threshold|both)", value))
