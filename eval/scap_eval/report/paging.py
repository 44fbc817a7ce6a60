"""Prints the results of the paging and watchdog experiments as tables."""

from collections.abc import Callable, Sequence
from functools import partial

from ..formats.jsonl import Record
from ..scoring.measure import SUSTAINED_FACTOR
from ..terminal import say, table
from .losses import LOSSES, lost_packets
from .tables import format_spread, print_checks, print_list

Row = tuple[str, Callable[[Record], object]]


def print_burst(result: Record) -> None:
    say()
    say(f"== {result['engine']}, L = {result['limit_mbps']:.0f} Mbit/s")
    times = result["burst_bytes"] / result["memory"]
    verdict = "" if result["sustained"] else f" That is under {SUSTAINED_FACTOR}: NOT sustained."
    say(f"The burst is {times:.1f} times the {result['memory'] >> 20} MiB of memory.{verdict}")
    _by_run(
        result["runs"],
        [
            ("", lambda run: f"{run['capture']} {run['load']:g} L"),
            ("rate reached, Mbit/s", lambda run: f"{run['replay']['mbps']:.0f}"),
            *_SCORE_ROWS,
            *((f"packets {words}", partial(_loss, kind)) for kind, words in LOSSES.items()),
            ("packets paged", lambda run: _stat(run, "paged")),
            ("flows deferred", lambda run: _stat(run, "flows_deferred")),
            ("peak spool, MiB", lambda run: run["peak_spool_bytes"] >> 20),
            ("drain time, s", lambda run: _number(run["drain_seconds"])),
        ],
    )
    print_checks(result["runs"])


def print_paging_rate(result: Record) -> None:
    rows: list[list[object]] = [["asked, Mbit/s", "sent", "paged", "shed", "lost", ""]]
    for trial in result["trials"]:
        rates = [f"{trial[name]:.0f}" for name in ("target_mbps", "mbps", "paged_mbps")]
        rows.append([*rates, trial["shed"], trial["lost"], "invalid" if trial["invalid"] else ""])
    table(rows, text_columns=0)
    say()
    say(f"Direct sequential writes: {format_spread(result['disk_mbps'], '.0f')} Mbit/s")
    if result["paged_mbps"] is None:
        say("No rate was paged whole; allow more --replays, or start from a lower --rate.")
        return
    say(
        f"With nothing shed or lost, {result['subject']} paged {result['paged_mbps']:.0f} Mbit/s "
        f"through {result['memory'] >> 20} MiB of memory: {result['share_of_disk']:.0%} of that."
    )
    if result["sender_is_bound"]:
        say("This is a lower bound: no valid trial was fast enough to make it shed.")


def print_threshold(search: Record) -> None:
    rows: list[Row] = [("stock, crafted packets/s", lambda run: f"{run['crafted_rate']:.0f}")]
    rows += [*_SCORE_ROWS, ("packets dropped", lambda run: f"{run['drop_share']:.2%}")]
    rows.append(("alerts within 1 s", lambda run: _prompt(run["alerts_overall"])))
    _by_run(search["runs"], rows)
    print_checks(search["runs"])


def print_pcre(result: Record) -> None:
    say()
    say(
        f"== {result['engine']} with scap: {result['mbps']:.0f} Mbit/s of background, and "
        f"{result['times']:g} x {result['threshold']:.0f} crafted packets a second"
    )
    _by_run(
        result["runs"],
        [
            ("", lambda run: run["shape"]),
            *_SCORE_ROWS,
            ("shed, lost before the stop", lambda run: f"{run['shed']}, {run['lost']}"),
            ("caught up before the stop", lambda run: "yes" if run["caught_up"] else "NO"),
            ("sources marked", lambda run: run["marks"]["marked"]),
            ("  the last after, s", lambda run: _number(run["marks"]["all_seconds"], ".2f")),
            ("alerts within 1 s", lambda run: _prompt(run["alerts_overall"])),
            ("  once marked", lambda run: _prompt(run["alerts_once_marked"])),
            ("alerts only at the exit", lambda run: run["alerts_overall"]["only_at_exit"]),
            ("longest delay, s", lambda run: _number(run["alerts_overall"]["longest_seconds"])),
            ("benign flows deferred", lambda run: run["benign_flows_deferred"]),
            ("benign clients marked", lambda run: run["marks"]["others_marked"]),
            ("peak spool, MiB", lambda run: run["peak_spool_bytes"] >> 20),
            ("crafted packets", lambda run: run["crafted_packets"]),
            ("hidden attack in packet", lambda run: run["hidden"]["packet"]),
            ("  its flow deferred", lambda run: "yes" if run["hidden"]["deferred"] else "NO"),
            ("  found after, s", lambda run: _number(run["hidden"]["delay_seconds"], none="NOT")),
            ("packets deferred at the stop", lambda run: run["still_deferred"]),
        ],
    )
    print_checks(result["runs"])


def print_detection(result: Record) -> None:
    say()
    say(f"== {result['engine']}, timer from {result['low_us']} to {result['high_us']} us")
    say("Mean time to detection in ms of the engine's CPU, when every packet is slow:")
    heading = ["packet, us", "equations", "simulated", "to the packet's end", "measured", "caught"]
    rows: list[Sequence[object]] = [heading]
    for run in result["runs"]:
        model, measured = run["predicted"], run["measured"]
        found = ["invalid", ""]
        if not run["invalid"]:
            cost = measured["cost_us"] / 1000
            mean, error = measured["packets"] * cost, measured["packets_error"] * cost
            found = [f"{mean:.2f} +- {error:.2f}", f"{measured['caught']} of {measured['flows']}"]
        names = ("printed_us", "simulated_expiry_us", "simulated_packet_end_us")
        rows.append([*_model_cells(model, names), *found])
    table(rows, text_columns=0)
    say()
    say(f"When {result['mixed'][0]['slow_share']:.0%} of the packets are slow (not measured):")
    names = ("printed_us", "corrected_us", "simulated_expiry_us")
    heading = ["packet, us", "equations", "with the true share of time", "simulated"]
    table([heading, *(_model_cells(model, names) for model in result["mixed"])], text_columns=0)
    say()
    say("* Past high, the equations do not hold.")
    for run in result["runs"]:
        if run["invalid"]:
            say(f"INVALID: {run['predicted']['slow']:.0f} us: {run['invalid']}")


def print_watchdog_cost(result: Record) -> None:
    _by_run(
        [pair | {"repeat": number} for number, pair in enumerate(result["pairs"], 1)],
        [
            ("repeat", lambda pair: pair["repeat"]),
            ("CPU with the watchdog, s", lambda pair: f"{pair['cpu_seconds']['yes']:.2f}"),
            ("CPU without, s", lambda pair: f"{pair['cpu_seconds']['no']:.2f}"),
            ("flows deferred", lambda pair: f"{pair['flows_deferred']} of {pair['flows']}"),
            ("clients marked", lambda pair: pair["clients_marked"]),
            ("low at the end, us", lambda pair: pair["low_us"]),
        ],
    )
    say()
    where = f"{result['engine']} at {result['mbps']:.0f} Mbit/s"
    where += " beside a busy process" if result["busy"] else ""
    say(f"{where}, CPU with the watchdog over without: {format_spread(result['cpu_ratio'], '.3f')}")
    if result["flows"]:
        share = result["flows_deferred"] / result["flows"]
        say(f"Flows deferred: {result['flows_deferred']} of {result['flows']} ({share:.3%})")
    for number, pair in enumerate(result["pairs"], 1):
        if pair["invalid"]:
            say(f"INVALID: repeat {number}: {pair['invalid']}")
        if pair["deferrals"]:
            lines = [f"{item['flow']}  {item['reason']}" for item in pair["deferrals"]]
            print_list(f"Repeat {number}, deferred", lines)


_SCORE_ROWS: list[Row] = [
    ("FOUND of calm's", lambda run: "{found} of {expected}".format(**run["score"]["all"])),
    ("MISSED", lambda run: run["score"]["all"]["missed"]),
    ("  in flow tails", lambda run: run["score"]["tail"]["missed"]),
]


def _by_run(runs: Sequence[Record], rows: Sequence[Row]) -> None:
    rows = [*rows, ("valid", lambda run: "NO" if run["invalid"] else "yes")]
    table([[title, *map(cell, runs)] for title, cell in rows])


def _loss(kind: str, run: Record) -> str:
    count = lost_packets(run).get(kind)
    return "-" if count is None else f"{count} ({count / max(run['sent'], 1):.2%})"


def _stat(run: Record, name: str) -> object:
    return run["accounting"]["stats"][name] if run["accounting"] else "-"


def _number(value: float | None, style: str = ".1f", none: str = "-") -> str:
    return none if value is None else format(value, style)


def _prompt(tally: Record | None) -> str:
    return f"{tally['prompt']} of {tally['alerts']}" if tally else "-"


def _model_cells(model: Record, names: Sequence[str]) -> list[str]:
    cost = f"{model['slow']:.0f}{'' if model['assumptions_hold'] else '*'}"
    return [cost, *(f"{model[name] / 1000:.2f}" for name in names)]
