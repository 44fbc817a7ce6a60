"""Reads a run's statistics file and ledger, and checks what must always hold."""

import json
import os
from collections import Counter

from scap_eval.rig.process import wait_until

from .traffic import json_lines

OUTCOMES = ("delivered", "filtered", "bypassed", "shed", "lost")
# A debugging kernel under emulation takes a second to start a program.
ON_DEBUG_KERNEL = "-debug" in os.environ.get("SCAP_KERNELS", "")
PATIENCE = 600 if ON_DEBUG_KERNEL else 60


class Accounts:
    def __init__(self, directory):
        self.stats_file = directory / "scap.json"
        self.ledger_file = directory / "ledger.jsonl"
        self.spool_dir = directory / "spool"
        # These say only where the files go. All else is as shipped, unless a test sets it.
        self.options = [
            f"stats-file={self.stats_file}",
            f"ledger={self.ledger_file}",
            f"spool-dir={self.spool_dir}",
        ]

    def stats(self):
        stats = json.loads(self.stats_file.read_text())
        assert stats["seen"] == stats["queued"] + sum(stats[name] for name in OUTCOMES)
        return stats

    def wait_for(self, condition):
        def holds():
            try:
                return condition(self.stats())
            except (FileNotFoundError, json.JSONDecodeError):
                return False

        wait_until(holds, PATIENCE, "the statistics to meet a condition")
        return self.stats()

    def wait_for_at_least(self, count):
        """For traffic whose packets the test does not make itself."""
        return self.wait_for(lambda stats: stats["seen"] >= count and not stats["queued"])

    def wait_for_packets(self, count):
        """The count is the sender's, so a packet that is counted twice or never fails here."""
        stats = self.wait_for_at_least(count)
        assert stats["seen"] == count
        return stats

    def ledger(self):
        """The records of a finished run, which must list every packet that was not inspected."""
        records, stats = json_lines(self.ledger_file), self.stats()
        records = [record for record in records if not record.get("ongoing")]
        listed = sum(part.get("packets", 0) for r in records for part in r.get("ranges", [r]))
        withheld = stats["seen"] - stats["delivered"] - stats["filtered_by"]["bpf"]
        withheld += stats["delivered_by"]["unreassembled"]
        assert not stats["running"]
        assert listed == withheld + sum(stats.get("dry_run", {}).values())
        if "dry_run" not in stats:
            _check_reasons(records, stats)
        return records

    def uninspected(self):
        """Leaves out the flows that only waited: under emulation, any packet can really be slow."""
        return [r for r in self.ledger() if r.get("ranges") or "deferred" not in r]


def _check_reasons(records, stats):
    """The ledger and the counters are kept apart, and must agree on why packets were withheld."""
    counted, listed, untracked = Counter(), Counter(), 0
    for outcome in ("filtered", "bypassed", "shed"):
        counted.update(stats[f"{outcome}_by"])
    del counted["bpf"]
    counted["unreassembled"] = stats["delivered_by"]["unreassembled"]
    for record in records:
        untracked += record["packets"] if record["type"] == "untracked" else 0
        for part in record.get("ranges", []):
            listed[part["reason"]] += part["packets"]
    assert listed <= counted and (counted - listed).total() == untracked


def payload_ranges(record):
    return {
        (part["direction"], part["reason"]): (part["from"], part["to"])
        for part in record["ranges"]
        if part["bytes"]
    }
