"""How fast triage scans the tails of flows, and how often it finds something."""

import tempfile
from pathlib import Path

from ..engines.rule_files import copy_rules
from ..errors import EvalError
from .measure import measure, row


def run(trace: Path, rule_files: list[Path], rounds: int) -> None:
    if not rule_files:
        raise EvalError("triage needs --rules")
    for rules in rule_files:
        with tempfile.TemporaryDirectory(prefix="scap-bench-") as directory:
            (plain,) = copy_rules([rules], Path(directory, "rules"))
            results = [measure("triage_scan", trace, plain).counts for _ in range(rounds)]
        first = results[0]
        print(
            f"Triage with {first['literals']:,} literals of {rules.name}: {first['bytes']:,} bytes"
            f" in {first['packets']:,} tail packets; {rounds} rounds"
        )
        row("loading, CPU seconds", (r["load_ns"] / 1e9 for r in results), ".2f")
        speeds = (r["bytes"] / r["scan_ns"] for r in results)
        row("scanning all, GB a CPU second", speeds, ".2f")
        speeds = (r["bytes"] / r["clear_scan_ns"] for r in results)
        row("skipping ciphertext, GB a CPU second", speeds, ".2f", "target 1.00")
        row("bytes skipped", (1 - r["clear_bytes"] / r["bytes"] for r in results), ".1%")
        row("ns for a skipped packet", (r["skip_ns"] for r in results), ".0f")
        for kind in ("rare", "demoted"):
            row(f"packets with a {kind} hit", (r[kind] / r["packets"] for r in results), ".3%")
