"""A comparison of coverage as a table and in words, for a terminal or a page."""

from ..formats.jsonl import Record
from ..formats.labels import GENERATED
from ..scoring.coverage import ALL, LOG, REAL, SEVERITY
from ..terminal import say, table

TITLES = {
    ALL: "all {}",
    GENERATED: "generated: {}",
    REAL: "real: {}",
    SEVERITY: "severity {}",
    LOG: "log: {}",
}
FLAG = "TRAILS"
LEGEND = (
    "A cell is the share of the calm run's alerts or records, as the median and range of the runs. "
    "+N counts those that the calm run lacks: false alerts, or records that are damaged or untrue."
)
NO_LOGS = (
    "No logs are compared. Snort writes none, and a log of alerts is read only for its alerts."
)


def row_title(row: Record) -> str:
    return TITLES[row["group"]].format(row["name"])


def percent(share: float) -> str:
    """Never rounds a miss up to 100."""
    return f"{100 * share:.0f}" if share in (0, 1) else f"{min(100 * share, 99.9):.1f}"


def format_share(share: Record | None) -> str:
    if share is None:
        return "-"
    median, low, high = (percent(share[name]) for name in ("median", "min", "max"))
    return f"{median}%" if low == high else f"{median}% ({low} to {high})"


def coverage_table(comparison: Record) -> list[list[object]]:
    """The first row is the heading, with a column for each capture."""
    rows: list[list[object]] = [["share of calm", "calm", *comparison["variants"]]]
    for row in comparison["rows"]:
        cells = (_cell(row, variant) for variant in comparison["variants"])
        rows.append([row_title(row), row["expected"], *cells])
    return rows


def _cell(row: Record, variant: str) -> str:
    false = row["false"][variant]
    words = [FLAG] * (variant in row["trails"]) + [format_share(row["share"][variant])]
    if false and false["max"]:
        low, high = false["min"], false["max"]
        words.append(f"+{low}" if low == high else f"+{false['median']:g} ({low} to {high})")
    return " ".join(words)


def trailing(comparison: Record) -> list[str]:
    """A sentence for each capture that trails stock."""
    places: dict[str, list[str]] = {}
    for row in comparison["trails"]:
        ours, stock = (percent(row[name]["median"]) for name in ("share", "stock_share"))
        places.setdefault(row["variant"], []).append(f"{row_title(row)} ({ours}% to {stock}%)")
    return [f"{variant} {FLAG} stock in {'; '.join(rows)}." for variant, rows in places.items()]


def print_coverage(comparison: Record | None) -> None:
    if comparison is None:
        return
    table(coverage_table(comparison))
    say()
    say(LEGEND)
    if not comparison["has_logs"]:
        say(NO_LOGS)
    for sentence in trailing(comparison):
        say(sentence)
    if comparison["has_stock"] and len(comparison["variants"]) > 1 and not comparison["trails"]:
        say("No row is flagged as trailing stock beyond the spread of the runs.")
