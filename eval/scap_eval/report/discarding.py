"""Prints the results of the discarding experiments."""

from collections import Counter
from collections.abc import Sequence

from ..formats.jsonl import Record
from ..scoring.measure import spread
from ..terminal import say, table
from .tables import describe, format_spread, print_checks, print_list, print_overload

TIMELINE_ROWS = 20
CONTROLLER_ROWS = (
    ("kernel drops once settled", "settled_drop_share", ".3%"),
    ("packets skipped", "skipped_share", ".1%"),
    ("lowest limit once settled", "lowest_limit", "g"),
    ("highest limit once settled", "highest_limit", "g"),
    ("reversals once settled", "reversals", "g"),
    ("limit lifted under overload", "lifts", "g"),
    ("seconds from calm to no limit", "recovery_seconds", ".1f"),
    ("limit back during calm", "relapses", "g"),
)
WORK_TITLES = {
    "scanned": "packets only scanned",
    "cut": "packets cut unscanned",
    "unreassembled": "packets delivered but NOT reassembled",
    "rescues": "rescues",
    "rescues_refused": "rescues REFUSED",
    "resumptions": "resumptions",
    "promotions": "promotions",
}


def print_spd(result: Record) -> None:
    _print_comparison(result, "spd", "all")
    runs = [run for run in result["runs"] if run["variant"] == "spd" and not run["invalid"]]
    if not runs:
        return
    rows = [["", "spd"]]
    for title, name, style in CONTROLLER_ROWS:
        rows.append([title, format_spread(spread(run["spd"][name] for run in runs), style)])
    table(rows)
    say()
    say(f"Settled means from {result['settle_seconds']:g} s into the overload until its end.")
    if stuck := sum(run["spd"]["recovery_seconds"] is None for run in runs):
        seconds = result["light_seconds"]
        say(f"In {stuck} of {len(runs)} runs a limit REMAINED after {seconds:g} s of calm.")
    for run in runs:
        spd = run["spd"]
        verdict = "add up" if spd["counters_add_up"] else "DO NOT add up"
        say(
            f"spd: analysed {run['decoded']} + dropped {run['dropped']} {verdict} to the "
            f"{run['sent']} sent; it saw {spd['packets']} and skipped {spd['skipped']}."
        )
    _print_limits(runs, result["light_seconds"])


def print_heads(result: Record) -> None:
    _print_comparison(result, "scap", "head")


def print_ceiling(ceiling: Record, limit_mbps: float) -> None:
    def load(mbps: float) -> str:
        return f"{mbps / limit_mbps:.1f} L ({mbps:.0f} Mbit/s)"

    rows = [["load", "heads FOUND", "heads MISSED", "share of calm", "valid runs", "verdict"]]
    for step in ceiling["steps"]:
        summary = step["summary"]
        verdict = "invalid" if step["invalid"] else "holds" if step["passed"] else "FAILS"
        counts = [format_spread(summary["head"][name], "g") for name in ("found", "missed")]
        share, valid = (
            format_spread(summary["head"]["share"], ".1%"),
            f"{summary['valid']} of {summary['runs']}",
        )
        rows.append([load(step["target_mbps"]), *counts, share, valid, verdict])
    table(rows)
    print_checks([run for step in ceiling["steps"][1:] for run in step["runs"]])
    say()
    share = f"{ceiling['target_share']:.0%} of the attacks in heads"
    if ceiling["mbps"] is None:
        say(f"At NO load that was tried did scap find {share}.")
    else:
        say(f"scap finds {share} at {load(ceiling['mbps'])}.")
    if ceiling["bound"] == "steps":
        say("No higher load was tried, so this is a lower bound; allow more --steps.")
    elif ceiling["bound"] == "replayer":
        too_fast = load(ceiling["next_mbps"])
        say(f"The REPLAYER is the bound, not the sensor: no run was valid at {too_fast}.")
    else:
        say(f"The sensor is the bound: it fails at {load(ceiling['next_mbps'])}.")


def print_triage(result: Record) -> None:
    _print_comparison(result, list(result["summary"])[-1], "all")
    if work := result["work"]:
        rows = [["", *work]]
        for name, title in WORK_TITLES.items():
            rows.append(
                [title, *(format_spread(counters[name], ".0f") for counters in work.values())]
            )
        table(rows)


def _print_comparison(result: Record, subject: str, group: str) -> None:
    """The usual table, then what one variant missed in one group, the most often missed first."""
    print_overload(result, f"L of {result['limit_mbps']:.0f} Mbit/s")
    runs = [run for run in result["runs"] if run["variant"] == subject and not run["invalid"]]
    if not runs:
        return
    misses = Counter(
        _place(label)
        for run in runs
        for label in run["score"]["misses"]
        if group in ("all", label.get("position"))
    )
    say()
    print_list(
        f"MISSED by {subject}" + ("" if group == "all" else f" in {group}s"),
        [f"{times} of {len(runs)} runs  {place}" for place, times in misses.most_common()],
    )


def _place(label: Record) -> str:
    words = [describe(label, "kind"), label.get("placement")]
    words.append(f"at byte {label['offset']}" if "offset" in label else None)
    words.append("over two segments" if label.get("straddles") else None)
    return "  ".join(filter(None, words))


def _print_limits(runs: Sequence[Record], light_seconds: float) -> None:
    overload = max(run["replay"]["seconds"] for run in runs)
    rows = [["second", "traffic", *(f"limit, run {n}" for n in range(1, len(runs) + 1))]]
    total = int(overload + light_seconds)
    for second in range(0, total + 1, total // TIMELINE_ROWS + 1):
        limits = (
            next((limit for time, limit in reversed(run["spd"]["limits"]) if time <= second), None)
            for run in runs
        )
        traffic = "overload" if second < overload else "light"
        rows.append([str(second), traffic, *(str(limit or "none") for limit in limits)])
    table(rows, text_columns=2)
