"""Reduces each of Suricata's EVE records to a digest of its flow and its essential content.

Two runs have written the same record if the digests agree. Times, counters and the engine's own
numbering stay out of it, since they differ between any two runs.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable

from .jsonl import Record

Logs = dict[str, Counter[int]]  # by event type

# These are about the engine, its capture or an alert, not about the traffic.
NOT_LOGS = {"alert", "stats", "drop", "packet", "frame", "engine", "scap"}
# How many records a flow gets depends on its timeouts, and so on the pace of the replay.
ONE_FOR_A_FLOW = {"flow", "netflow"}
DNS = ("type", "id", "rcode", "queries", "rrname", "rrtype", "answers")
# Of the other types, all is essential but the numbering.
ESSENTIAL = {
    "dns": DNS,
    "mdns": DNS,
    "http": ("hostname", "http_method", "url", "status"),
    "tls": ("sni", "version", "fingerprint"),
    "quic": ("version", "sni", "ja3", "ja3s", "ja4"),
    "smb": ("command", "status", "session_id", "tree_id", "share", "filename", "dcerpc"),
    "fileinfo": ("filename", "state"),
}
# Where the engine stops following a long file depends on the sizes of its segments.
WHOLE_FILE = ("size", "gaps", "md5", "sha1", "sha256")
NUMBERING = ("id", "tx_id")


def add_record(logs: Logs, event: Record) -> None:
    kind = str(event["event_type"])
    if kind in NOT_LOGS:
        return
    ends = [(event.get(f"{end}_ip"), event.get(f"{end}_port")) for end in ("src", "dest")]
    if kind in ONE_FOR_A_FLOW:
        # Not sorted: a record that takes the server for the client is wrong.
        logs.setdefault(kind, Counter())[_digest(event.get("proto"), ends)] = 1
    else:
        key = _digest(event.get("proto"), sorted(map(str, ends)), _content(kind, event.get(kind)))
        logs.setdefault(kind, Counter())[key] += 1


def _content(kind: str, details: object) -> object:
    if not isinstance(details, dict):
        return details
    names: Iterable[str] = ESSENTIAL.get(kind) or sorted(details.keys() - NUMBERING)
    if kind == "fileinfo" and details.get("state") == "CLOSED":
        names = (*names, *WHOLE_FILE)
    return [(name, details[name]) for name in names if name in details]


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())
