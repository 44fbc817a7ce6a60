"""A report as one HTML file that needs no other. All that it is given stays text."""

import base64
import html
import importlib.util
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import EvalError
from ..formats.jsonl import Record
from ..terminal import printable
from .tables import format_spread

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
section { border-top: 1px solid #ccc; margin-top: 2rem; }
.claims { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 1rem; }
.claims p { margin: 0; padding: .6rem .8rem; background: #e9f2f8; }
.claims .paper { background: #f2f2f2; }
.answer { font-size: 1.15rem; }
.warning { padding: .6rem .8rem; background: #fdf0e0; }
img { width: 30rem; max-width: 100%; margin: 1rem 1rem 0 0; }
table { border-collapse: collapse; margin: 1rem 0; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0;
  border-bottom: 1px solid #e2e2e2; overflow-wrap: break-word; }
"""


def require_plots() -> None:
    """Checked first, so that a long run does not end without its report."""
    if importlib.util.find_spec("matplotlib") is None:
        raise EvalError("a report needs matplotlib; run: pip install './eval[plots]'")


def write_page(path: Path, title: str, result: Record) -> None:
    """The result has "sections", and "about": pairs of a name and a value."""
    sections = result["sections"]
    raw = _data_address("application/json", json.dumps(result))
    parts = [
        head(title),
        "<table><tr><th>Experiment<th>Finding",
        *(
            f'<tr><td><a href="#s{number}">{escaped(part["title"])}</a>'
            f"<td>{escaped(_summary(part))}"
            for number, part in enumerate(sections)
        ),
        "</table>",
        *(piece for number, part in enumerate(sections) for piece in _section(number, part)),
        "<section><h2>Method</h2>",
        table_of([("Item", "Value"), *result["about"]]),
        f'<p><a download="results.json" href="{raw}">Every run, as JSON</a></section></html>',
    ]
    path.write_text("\n".join(parts) + "\n", encoding="utf-8")


def write_plots(directory: Path, sections: Sequence[Record]) -> None:
    """Each plot as a file of its own, for use elsewhere."""
    from .plots import draw

    directory.mkdir(exist_ok=True)
    for stale in directory.glob("*.svg"):
        stale.unlink()
    for section in sections:
        for plot in section["plots"]:
            name = "-".join(re.findall("[a-z0-9]+", f"{section['title']} {plot['title']}".lower()))
            if plot["series"]:
                (directory / f"{name}.svg").write_text(draw(plot), encoding="utf-8")


def head(title: str) -> str:
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escaped(title)}</title><style>{STYLE}</style><h1>{escaped(title)}</h1>",
    ]
    return "\n".join(lines)


def image(plot: Record) -> str:
    from .plots import draw

    address = _data_address("image/svg+xml", draw(plot))
    return f'<img alt="{escaped(plot["title"])}" src="{address}">'


def escaped(value: object) -> str:
    return html.escape(printable(str(value)))


def _data_address(kind: str, content: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.encode()).decode()}"


def _summary(section: Record) -> str:
    return f"Not run: {section['skipped']}" if section["skipped"] else str(section["finding"])


def table_of(rows: Sequence[Sequence[object]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{'td' if number else 'th'}>{escaped(cell)}" for cell in row)
        for number, row in enumerate(rows)
    )
    return f"<table>{''.join(lines)}</table>"


def _section(number: int, section: Record) -> Iterator[str]:
    yield f'<section id="s{number}"><h2>{escaped(section["title"])}</h2>'
    yield f'<div class="claims"><p><b>Here.</b> {escaped(_summary(section))}</p>'
    if section["paper"]:
        yield f'<p class="paper"><b>The dissertation.</b> {escaped(section["paper"])}</p>'
    yield "</div>"
    plots = [plot for plot in section["plots"] if plot["series"]]
    yield from map(image, plots)
    yield from map(table_of, section["tables"])
    yield from (f"<p>{escaped(note)}</p>" for note in section["notes"])
    for reason in section["invalid"]:
        yield f'<p class="warning">Invalid, and not plotted: {escaped(reason)}</p>'
    if plots:
        yield "<details><summary>The plotted medians and ranges</summary>"
        yield from (table_of(_numbers(plot)) for plot in plots)
        yield "</details>"
    yield "</section>"


def _numbers(plot: Record) -> list[list[object]]:
    rows: list[list[object]] = [[plot["title"], plot["x"], plot["y"], "runs"]]
    for name, points in plot["series"].items():
        for point in points:
            at = point["x"] if isinstance(point["x"], str) else f"{point['x']:.6g}"
            rows.append([name, at, format_spread(point, ".4g"), point["runs"]])
    return rows
