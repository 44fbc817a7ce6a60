"""Reads a run's statistics file and ledger, and checks what must always hold."""

import json
import os

from scap_eval.process import wait_until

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
        assert all(stats[name] == sum(stats[f"{name}_by"].values()) for name in OUTCOMES)
        return stats

    def wait_for(self, condition):
        def holds():
            try:
                return condition(self.stats())
            except (FileNotFoundError, json.JSONDecodeError):
                return False

        wait_until(holds, PATIENCE, "the statistics to meet a condition")
        return self.stats()

    def wait_for_packets(self, count):
        return self.wait_for(lambda stats: stats["seen"] >= count and not stats["queued"])

    def ledger(self):
        """The records of a finished run, which must list every packet that was withheld."""
        records, stats = json_lines(self.ledger_file), self.stats()
        records = [record for record in records if not record.get("ongoing")]
        listed = sum(part.get("packets", 0) for r in records for part in r.get("ranges", [r]))
        withheld = stats["seen"] - stats["delivered"] - stats["filtered_by"]["bpf"]
        assert not stats["running"]
        assert listed == withheld + sum(stats.get("dry_run", {}).values())
        return records


def payload_ranges(record):
    return {
        (part["direction"], part["reason"]): (part["from"], part["to"])
        for part in record["ranges"]
        if part["bytes"]
    }
