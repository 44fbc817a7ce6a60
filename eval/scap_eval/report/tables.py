"""Prints result records as tables."""

from collections.abc import Sequence

from ..formats.flows import Flow
from ..formats.jsonl import Record
from ..rig.limit import DROP_THRESHOLD
from ..scoring.measure import SUSTAINED_FACTOR
from ..terminal import say, table
from .losses import LOSSES, loss_share, lost_packets

LISTED = 10
MANY_FLOWS = 100_000  # with fewer, the packet memory that has been touched outweighs them
GROUP_TITLES = {
    "all": "attacks",
    "head": "  in flow heads",
    "tail": "  in flow tails",
    "deep": "  placed deep",
    "keepalive": "  late in keep-alive",
}


def print_score(score: Record) -> None:
    rows: list[list[object]] = [["", "expected", "found", "missed", "share", "extra"]]
    for group, title in GROUP_TITLES.items():
        tally = score[group]
        if tally["labels"] or group == "all":
            share = "-" if tally["share"] is None else f"{tally['share']:.1%}"
            counts = [tally[name] for name in ("expected", "found", "missed")]
            rows.append([title, *counts, share, tally["extra"]])
    table(rows)
    say()
    print_list("Missed", [describe(label, "kind") for label in score["misses"]])
    print_list("Unexpected", [describe(alert, "message") for alert in score["unexpected"]])


def print_run(run: Record) -> None:
    rows: list[list[object]] = [["", f"{run['engine']} {run['capture']}"]]
    rows += [[f"packets {name}", run[name]] for name in ("sent", "decoded")]
    for kind, count in lost_packets(run).items():
        rows.append([f"packets {LOSSES[kind]}", f"{count} ({loss_share(run, kind):.2%})"])
    rows += [["alerts", run["alerts"]], ["engine CPU, s", f"{run['cpu_seconds']:.2f}"]]
    if replay := run["replay"]:
        rows.append(["replayer core CPU, s", f"{replay['core_cpu_seconds']:.2f}"])
        rows.append(["rate, Mbit/s", f"{replay['mbps']:.0f}"])
    table(rows)
    if run["score"]:
        print_score(run["score"])
    print_checks([run])


def print_limit(limit: Record) -> None:
    table(limit_table(limit), text_columns=0)
    say()
    say(limit_finding(limit))


def limit_table(limit: Record) -> list[list[str]]:
    rows = [["Mbit/s", "dropped", "verdict"]]
    for probe in limit["probes"]:
        verdict = "sustained" if probe["drop_share"] < DROP_THRESHOLD else "too fast"
        verdict = f"invalid: {probe['invalid']}" if probe["invalid"] else verdict
        rows.append([f"{probe['mbps']:.0f}", f"{probe['drop_share']:.3%}", verdict])
    return rows


def limit_finding(limit: Record) -> str:
    if limit["failed_mbps"] is None:
        return f"L is at least {limit['mbps']:.0f} Mbit/s: no valid replay made stock capture drop."
    return f"L = {limit['mbps']:.0f} Mbit/s (it dropped at {limit['failed_mbps']:.0f})."


def print_overload(result: Record, rate_basis: str, brief: bool = False) -> None:
    calm = result["calm"]["score"]
    say()
    say(f"== {result['engine']} at {result['mbps']:.0f} Mbit/s: {result['load']:g} x {rate_basis}")
    say(f"When calm, stock finds {calm['all']['found']} of {calm['all']['labels']} attacks.")
    size = f"{SUSTAINED_FACTOR} times the {result['memory'] >> 20} MiB of memory"
    if result["sustained"]:
        say(f"The load is sustained: the trace is at least {size}.")
    elif result["absorbed_by_spool"]:
        say("The load is NOT sustained for scap: its spool held all that had to wait.")
        say("To see it choose what to give up, add --scap-option spool-size=0.")
    else:
        say(f"The load is NOT sustained: the trace is under {size}.")

    summaries = list(result["summary"].values())
    rows: list[list[object]] = [["", "calm", *result["summary"]]]

    def row(title: str, calm_value: object, spreads: Sequence[Record | None], style: str) -> None:
        rows.append([title, calm_value, *(format_spread(item, style) for item in spreads)])

    groups = [group for group in GROUP_TITLES if calm[group]["labels"]]
    for name, title in (("found", "FOUND"), ("missed", "MISSED"), ("share", "share of calm")):
        for group in groups:
            reference = {"found": calm[group]["found"], "missed": 0, "share": ""}[name]
            spreads = [summary[group][name] for summary in summaries]
            heading = title if group == "all" else GROUP_TITLES[group]
            row(heading, reference, spreads, ".1%" if name == "share" else "g")
    row("extra finds", "", [summary["all"]["extra"] for summary in summaries], "g")
    row("unexpected alerts", len(calm["unexpected"]), [s["unexpected"] for s in summaries], "g")
    for kind, words in LOSSES.items():
        if any(spreads := [summary["losses"][kind] for summary in summaries]):
            row(f"packets {words}", "", spreads, ".1%")
    if not brief:
        calm_cpu = result["calm"].get("cpu_seconds")
        figures = [
            ("rate reached, Mbit/s", "", "mbps", ".0f"),
            ("engine CPU, s", f"{calm_cpu:.1f}" if calm_cpu else "", "cpu_seconds", ".1f"),
            ("replayer core CPU, s", "", "replayer_cpu_seconds", ".1f"),
        ]
        for title, reference, name, style in figures:
            row(title, reference, [summary[name] for summary in summaries], style)
        rows.append(["valid runs", "", *(f"{s['valid']} of {s['runs']}" for s in summaries)])
    table(rows)
    print_checks(result["runs"])


def print_cost(result: Record) -> None:
    rows: list[list[object]] = [["repeat", "stock CPU, s", "scap CPU, s", "ratio", "alerts"]]
    for number, pair in enumerate(result["pairs"], 1):
        cpu = [f"{run['cpu_seconds']:.2f}" for run in pair["runs"]]
        ratio = "invalid" if pair["invalid"] else f"{pair['cpu_ratio']:.3f}"
        rows.append([number, *cpu, ratio, " / ".join(str(run["alerts"]) for run in pair["runs"])])
    table(rows)
    say()
    ratio = format_spread(result["cpu_ratio"], ".3f")
    say(f"{result['engine']} at {result['mbps']:.0f} Mbit/s, CPU of scap over stock: {ratio}")
    identical = {True: "yes", False: "NO", None: "-"}[result["alerts_identical"]]
    say(f"Alerts identical: {identical}")
    for capture, share in result["idle_share"].items():
        say(f"Idle link, {capture}: {format_spread(share, '.2%')} of a core")
    for capture, size in result["resident_bytes"].items():
        megabytes = size and {name: value / 1e6 for name, value in size.items()}
        say(f"Resident after the replay, {capture}: {format_spread(megabytes, '.0f')} MB")
    if result["flows_held"] and result["flows_held"]["min"] >= MANY_FLOWS:
        size, flows = (format_spread(result[n], ",.0f") for n in ("bytes_per_flow", "flows_held"))
        say(f"Growth beyond stock's: {size} bytes for each of {flows} flows that scap holds")
    for number, pair in enumerate(result["pairs"], 1):
        if pair["invalid"]:
            say(f"INVALID: repeat {number}: {pair['invalid']}")
        elif not pair["alerts_identical"]:
            print_list(f"Repeat {number}, only stock", pair["alerts_only_stock"])
            print_list(f"Repeat {number}, only scap", pair["alerts_only_scap"])


def print_speedup(result: Record) -> None:
    rows: list[list[object]] = [
        ["repeat", "stock CPU, s", "scap CPU, s", "speed-up", "merged", "missed", "extra"]
    ]
    for number, pair in enumerate(result["pairs"], 1):
        cpu = [f"{run['cpu_seconds']:.2f}" for run in pair["runs"]]
        tally = pair["runs"][1]["score"]["all"]
        figures = f"{pair['speedup']:.2f}", f"{pair['merged_share']:.1%}"
        rows.append([number, *cpu, *figures, tally["missed"], tally["extra"]])
    table(rows)
    say()
    say(f"{result['engine']}, CPU of stock over scap: {format_spread(result['speedup'], '.2f')}")
    print_list(
        "Rules and flows that alert only with stock", result["pairs"][0]["alerts_only_stock"]
    )
    print_list("Rules and flows that alert only with scap", result["pairs"][0]["alerts_only_scap"])


def format_spread(spread: Record | None, style: str) -> str:
    if spread is None:
        return "-"
    median, low, high = (format(spread[name], style) for name in ("median", "min", "max"))
    return median if low == high else f"{median} ({low} to {high})"


def print_checks(runs: Sequence[Record]) -> None:
    if any(run["invalid"] or run["accounting"] for run in runs):
        say()
    for run in runs:
        if run["invalid"]:
            say(f"INVALID: {run['engine']} {run['variant']}: {run['invalid']}")
        elif run["accounting"]:
            _print_accounting(run, run["accounting"])


def _print_accounting(run: Record, account: Record) -> None:
    seen, *outcomes = (f"{name} {value}" for name, value in account["counters"].items())
    say(f"{run['variant']}: {seen} = {' + '.join(outcomes)}")
    adds_up = "add up" if account["counters_add_up"] else "DO NOT add up"
    equals = "equals" if account["seen_equals_sent"] else "DIFFERS from"
    say(f"  The counters {adds_up}, and seen {equals} the {run['sent']} packets sent.")
    if dropped := account["ledger_records_dropped"]:
        say(f"  The ledger is incomplete: it dropped {dropped} records.")
    if reasons := account["miss_reasons"]:
        listed = len(reasons) - account["misses_unlisted"]
        say(f"  The ledger lists {listed} of the {len(reasons)} misses.")
        pairs = zip(run["score"]["misses"], reasons, strict=True)
        if unlisted := [describe(label, "kind") for label, reason in pairs if reason is None]:
            print_list("  NOT in the ledger", unlisted)


def describe(record: Record, text_field: str) -> str:
    flow = Flow(*(record[name] for name in Flow._fields))
    words = [f"sid {record['sid']}", str(flow), record.get("position"), record.get(text_field)]
    return "  ".join(filter(None, words))


def print_list(title: str, lines: Sequence[str]) -> None:
    say(f"{title}: {len(lines)}")
    for line in lines[:LISTED]:
        say(f"    {line}")
    if len(lines) > LISTED:
        say(f"    ... and {len(lines) - LISTED} more; --json FILE has them all")
