"""Writes an assessment. The terminal and the page take the same blocks, and choose none."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from ..formats.jsonl import Record
from ..terminal import printable, say, table
from .findings import PAGING, SCAP, STOCK, TUNED
from .page import escaped, head, image, table_of

TITLE = "Sensor assessment"
WIDTH = 100
TERMS = (
    "L is the highest rate at which stock capture keeps up with this traffic and these rules. "
    "A load of 2 L is twice that rate.",
    "The calm run is the same engine on the same traffic with all the time that it needs. An "
    "attack is a rule that it raises on a flow: any, or a labelled one if labels were given.",
    f'"{STOCK}" is the engine\'s own capture. "{TUNED}" is the same with its own defences against '
    "overload: bypass in Suricata, and the fast path in Snort, with Hyperscan in Snort 3.",
    f'"{SCAP}" is the Scap capture layer without a spool, and so shows what it gives up when an '
    f'overload lasts. "{PAGING}" has the spool, a file in which a backlog waits.',
    'In the tables by class, "generated" is for attacks that scap-traces made, and "real" for '
    "all other alerts. Severity 1 is the highest.",
    "Stock capture drops whichever packets come while its ring is full. scap sheds packets that "
    "it chooses, and loses in the ring only those that it had no time to look at.",
)

Block = tuple[Literal["answer", "caveat", "text", "table", "plot"], Any]
Part = tuple[str, list[Block]]


def print_assessment(result: Record) -> None:
    """The answer comes last, where a terminal keeps it in view."""
    for title, blocks in [*_figures(result), *reversed(_opening(result))]:
        say()
        say(f"== {title}")
        for kind, content in blocks:
            if kind == "table":
                table(content, _text_columns(content))
            elif kind != "plot":
                say()
                _say_wrapped(content, "* " * (kind == "caveat"))


def write_assessment(path: Path, result: Record) -> None:
    """The runs are not embedded, as they are in a report: they have the site's addresses."""
    lines = [head(TITLE)]
    for title, blocks in [*_opening(result), *_figures(result)]:
        lines += [f"<section><h2>{escaped(title)}</h2>", *map(_html, blocks), "</section>"]
    path.write_text("\n".join([*lines, "</html>\n"]), encoding="utf-8")


def _opening(result: Record) -> list[Part]:
    def blocks(kind: str) -> list[Block]:
        return [(one["kind"], one["text"]) for one in result["findings"] if one["kind"] == kind]

    none: list[Block] = [("text", "None.")]
    return [("The answer", blocks("answer")), ("Caveats", blocks("caveat") or none)]


def _figures(result: Record) -> Iterator[Part]:
    yield "Terms", [("text", term) for term in TERMS]
    for section in result["sections"]:
        yield section["title"], list(_blocks(section))
    yield "Method", [("table", [("Item", "Value"), *result["about"]])]


def _blocks(section: Record) -> Iterator[Block]:
    yield "text", section["finding"]
    yield from (("plot", plot) for plot in section["plots"] if plot["series"])
    yield from (("table", rows) for rows in section["tables"])
    yield from (("text", note) for note in section["notes"])
    yield from (("caveat", f"Invalid: {reason}") for reason in section["invalid"])


def _text_columns(rows: list[list[object]]) -> int:
    return 2 if rows[0][0] in ("sid", "Item") else 1


def _say_wrapped(text: str, bullet: str) -> None:
    whole_words: Any = {"break_long_words": False, "break_on_hyphens": False}
    indents: Any = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    for line in textwrap.wrap(printable(text), WIDTH, **whole_words, **indents):
        say(line)


def _html(block: Block) -> str:
    kind, content = block
    if kind == "table":
        return table_of(content)
    if kind == "plot":
        return image(content)
    style = {"answer": ' class="answer"', "caveat": ' class="warning"', "text": ""}[kind]
    return f"<p{style}>{escaped(content)}</p>"
