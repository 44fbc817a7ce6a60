"""How much more load scap takes than the stock engine at its best, by two measures."""

from collections.abc import Callable, Iterator

from ...engines.engine import Engine
from ...formats.jsonl import Record
from ...report.sections import plot, section, valid
from ...report.targets import edge_text
from ...rig.limit import DROP_THRESHOLD
from ...scoring.targets import spool_filled
from ..ceiling import TARGET_SHARE
from .highest import FULL_SPOOL, NO_SPOOL, contender, highest
from .lab import USUAL_HIGHEST_LOAD, Lab
from .subject import Subject

DETECTS, KEEPS_UP = "finds 99% of the attacks", "drops and sheds nothing"
CRITERIA: dict[str, Callable[[Record], bool]] = {
    DETECTS: lambda run: run["score"]["all"]["share"] >= TARGET_SHARE,
    KEEPS_UP: lambda run: run["drop_share"] < DROP_THRESHOLD,
}
MERGING, BYPASSING = "scap, merging", "scap, merging and tuned"
SEARCHES = (
    (DETECTS, "stock"),
    (DETECTS, "tuned"),
    (DETECTS, NO_SPOOL),
    (DETECTS, FULL_SPOOL),
    (KEEPS_UP, "tuned"),
    (KEEPS_UP, MERGING),
    (KEEPS_UP, BYPASSING),
)
TARGET_LOADS = {"suricata": 5, "snort": 12, "snort3": 3}  # up to which scap is to find 99%, in L
USUAL_START = 1.1
HEADROOM = 1.6  # how far past its start a search is expected to go
LOWEST_LOAD = 0.5  # what fails there does not fail for its load, and slower replays take minutes


def capacity(lab: Lab) -> Iterator[Record]:
    for subject in lab.each():
        title = f"The highest load: {subject.name}"
        yield lab.unless_quick(title) or _capacity(lab, subject, title)


def _engine(stock: Engine, variant: str) -> Engine:
    if variant == MERGING:
        return stock.without_spool().as_variant(variant, "deliver=streams", "bypass=no")
    if variant == BYPASSING:
        return stock.without_spool().as_variant(variant, "deliver=streams").tuned_alike()
    return contender(stock, variant)


def _highest(lab: Lab, usual: Subject, criterion: str, variant: str) -> Record:
    """Searches again on a slower core for as long as the replayer is the bound."""
    start = TARGET_LOADS[usual.engine.name] if variant in (NO_SPOOL, FULL_SPOOL) else USUAL_START
    edge: Record = {"slow": 0}
    reach = max(HEADROOM * start, USUAL_HIGHEST_LOAD)
    while (subject := lab.subject(usual.engine, usual.mix, reach)).engine.slow > edge["slow"]:
        engine = _engine(subject.engine, variant)
        edge = highest(lab, subject, engine, CRITERIA[criterion], start, LOWEST_LOAD)
        if not edge["out_of_reach"]:
            break
        start = edge["held"] or start
        reach = 2 * max(reach, start)
    reasons = [trial["invalid"] for trial in edge["trials"]] or ["the replayer is too slow"]
    invalid = reasons[-1] if all(reasons) else None
    return edge | {"criterion": criterion, "variant": variant, "invalid": invalid}


def _capacity(lab: Lab, subject: Subject, title: str) -> Record:
    edges = {search: _highest(lab, subject, *search) for search in SEARCHES}
    target = TARGET_LOADS[subject.engine.name]
    sentences = [
        f"{variant} {DETECTS} up to {edge_text(edges[DETECTS, variant])}: the target of {target} L "
        f"is {'met' if (edges[DETECTS, variant]['held'] or 0) >= target else 'NOT MET'}."
        for variant in (NO_SPOOL, FULL_SPOOL)
    ]
    paged = edges[DETECTS, FULL_SPOOL]
    if not all(spool_filled(run) for run in valid(paged["trials"]) if run["load"] == paged["held"]):
        sentences.append("At that load the spool did NOT fill in every run.")
    stock, tuned = (edge_text(edges[DETECTS, name]) for name in ("stock", "tuned"))
    sentences.append(f"Stock does so up to {stock}, and tuned up to {tuned}.")
    tuned, ours, alike = (
        edge_text(edges[KEEPS_UP, name]) for name in ("tuned", MERGING, BYPASSING)
    )
    sentences.append(
        f"Without a spool, scap {KEEPS_UP} up to {ours}, and tuned up to {tuned}. With the same "
        f"tuning, whose own skipping then counts for neither, scap does up to {alike}."
    )
    rows: list[list[object]] = [["measure", "capture", "holds at", "fails at", "slowing", "runs"]]
    for search, edge in edges.items():
        failed = f"{edge['failed']:g} L" if edge["failed"] else "-"
        rows.append([*search, edge_text(edge), failed, f"{edge['slow']:g}", len(edge["trials"])])
    runs = list(edges.values())
    loads = plot("Highest load", runs, ("criterion", "measure"), (lambda run: run["held"], "L"))
    return section(title, " ".join(sentences), runs, [loads], [rows])
