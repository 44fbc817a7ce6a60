"""RRDtrace (section 8.2): which alerts an engine still finds in a tenth of the size."""

import shutil
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scap_traces.pcap import PcapWriter, read_pcap

from ...benchmarks.measure import PROGRAMS
from ...engines.engine import MIB, Engine
from ...engines.runs import run_file
from ...formats.alerts import Alert
from ...formats.flows import Flow
from ...formats.jsonl import Record
from ...report.sections import plot, section, skipped
from ...rig.scratch import scratch
from ...terminal import progress
from ...trace import Trace
from .coverage import describe_traffic, with_class_rules
from .lab import SENSOR_MIX, Lab
from .scapctl import directory_size, run_tool, scapctl, watching_size

STRATEGIES = ("cutoff", "flows", "packets")
ON_SENSOR, RING = "cutoff, on a sensor", "plain ring"
DAYS, DAY_SECONDS, FIRST_DAY = 100, 86_400, 19_000
DAYS_PER_TRACE = 13  # which makes the 100 days ten times 256 MiB
DAYS_PER_POINT = 10
PERCENT = 10
TARGET = 84
PAPER = (
    "Section 8.2.3: in a tenth of a campus trace, Snort finds 84% of the alerts with a cutoff of "
    "74 packets, 18% in a sample of packets and 3% in one of flows."
)

Finding = tuple[int, int, frozenset[tuple[str, int]]]  # a day, a sid and a flow's ends


def ageing(lab: Lab) -> Iterator[Record]:
    engine = archive_engine(lab)
    trace = lab.bench(engine, SENSOR_MIX).trace
    if not (PROGRAMS / "archive_sample").exists():
        yield skipped("Archive: ageing", "it needs the source tree; run make eval there")
        return
    yield lab.journal.step(["ageing", "uniform"], lambda: _uniform(lab, engine, trace))
    title = "Archive: 100 days"
    yield lab.unless_quick(title) or lab.journal.step(
        ["ageing", "days"], lambda: _hundred_days(lab, engine, trace, title)
    )


def archive_engine(lab: Lab, name: str = "suricata") -> Engine:
    engine = lab.prefer(name)
    own = lab.options.coverage_rules if engine.name == "suricata" else None
    return with_class_rules(lab, replace(engine, rules=own or engine.rules))


def _ends(flow: Flow) -> frozenset[tuple[str, int]]:
    return frozenset({(flow.src_ip, flow.src_port), (flow.dst_ip, flow.dst_port)})


def _findings(alerts: Sequence[Alert]) -> set[Finding]:
    return {(int(a.time or 0) // DAY_SECONDS - FIRST_DAY, a.sid, _ends(a.flow)) for a in alerts}


def _inspect(engine: Engine, path: Path) -> set[Finding]:
    progress(f"{engine}: reading {path.name}")
    return _findings(run_file(engine, Trace(path)).outcome.alerts)


def _uniform(lab: Lab, engine: Engine, trace: Trace) -> Record:
    calm = _inspect(engine, trace.path)
    labelled = {label.sid for label in lab.bench(engine, SENSOR_MIX).labels or ()}
    groups = {
        "all": calm,
        "generated attacks": {one for one in calm if one[1] in labelled},
        "other rules": {one for one in calm if one[1] not in labelled},
    }
    runs: list[Record] = []
    with scratch(engine.work_dir) as directory:
        for strategy in STRATEGIES:
            sample = directory / f"{strategy}.pcap"
            keeps = run_tool(PROGRAMS / "archive_sample", strategy, PERCENT, trace.path, sample)
            found = _inspect(engine, sample)
            runs += [
                {"variant": strategy, "keeps": keeps.strip(), "group": name, "alerts": len(own)}
                | {"percent": 100 * len(found & own) / len(own)}
                for name, own in groups.items()
                if own
            ]
    kept = {run["variant"]: run["percent"] for run in runs if run["group"] == "all"}
    part = section(
        f"Archive: a tenth of the trace, {engine.proper_name}",
        f"With all of the trace sampled alike, the cutoff keeps {kept['cutoff']:.0f}% of the "
        f"{len(calm)} alerts ({_verdict(kept['cutoff'])}), whole flows {kept['flows']:.0f}% and "
        f"packets {kept['packets']:.0f}%.",
        runs,
        [plot("Alerts kept", runs, ("group", "alerts"), (lambda run: run["percent"], "%"))],
        [
            [
                ["Strategy", "Keeps", "Alerts", "Of", "Found"],
                *(
                    [r["variant"], r["keeps"], r["group"], r["alerts"], f"{r['percent']:.1f}%"]
                    for r in runs
                ),
            ]
        ],
        PAPER,
    )
    return part | {"notes": [describe_traffic(lab)]}


def _verdict(percent: float) -> str:
    return f"target {TARGET}%: {'met' if percent >= TARGET else 'NOT MET'}"


def _day_of(frame: bytes) -> int:
    """By the two addresses of an untagged frame, so that flows stay whole."""
    at, size = (22, 16) if frame[12:14] == b"\x86\xdd" else (26, 4)
    hosts = sorted((frame[at : at + size], frame[at + size : at + 2 * size]))
    return zlib.crc32(b"".join(hosts)) % DAYS_PER_TRACE


def write_days(trace: Trace, path: Path, days: int = DAYS, from_byte: int = 0) -> Path:
    """Each day has one part of the trace's flows at their own pace, and the parts come in turns."""
    parts: list[list[tuple[int, bytes]]] = [[] for _ in range(DAYS_PER_TRACE)]
    start = None
    for time, frame in read_pcap(trace.path):
        start = start or time
        parts[_day_of(frame)].append((round((time - start) * 1e6), frame))
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for day in range(days):
            noon = ((FIRST_DAY + day) * DAY_SECONDS + DAY_SECONDS // 2) * 1_000_000
            for offset, frame in parts[day % DAYS_PER_TRACE]:
                if from_byte > 0:
                    from_byte -= len(frame) + 16
                else:
                    writer.write(noon + offset, frame)
    return path


def _fill(lab: Lab, engine: Engine, variant: str, days: Path, archive: Path, size: int) -> int:
    """Returns the most that the directory has held."""
    progress(f"archiving {days.stat().st_size // MIB} MiB in {size // MIB}: {variant}")
    with watching_size(archive) as sizes:
        if variant == ON_SENSOR:
            options = (f"archive-dir={archive}", f"archive-size={size}")
            run_file(engine.as_variant("scap", *options), Trace(days))
        else:
            ways = ("--size", size, "--ageing", variant)
            run_tool(scapctl(lab), "archive", "import", archive, *ways, days)
    return max(*sizes, directory_size(archive))


def _hundred_days(lab: Lab, engine: Engine, trace: Trace, title: str) -> Record:
    size = lab.pick(256, 32) * MIB
    found, peaks = {}, {}
    with scratch(engine.work_dir) as directory:
        turn = _inspect(engine, write_days(trace, directory / "turn.pcap", DAYS_PER_TRACE))
        days = write_days(trace, directory / "days.pcap")
        total, kept = days.stat().st_size, directory / "kept.pcapng"
        found[RING] = _inspect(
            engine, write_days(trace, directory / "ring.pcap", DAYS, total - size)
        )
        # Snort tells the capture of an alert only through the preprocessor.
        for variant in (*STRATEGIES, *[ON_SENSOR] * (engine.name == "suricata")):
            archive = directory / "archive"
            peaks[variant] = _fill(lab, engine, variant, days, archive, size)
            run_tool(scapctl(lab), "archive", "export", archive, "-o", kept)
            found[variant] = _inspect(engine, kept)
            shutil.rmtree(archive)
    calm = {
        (day, sid, ends) for part, sid, ends in turn for day in range(part, DAYS, DAYS_PER_TRACE)
    }
    wanted = Counter(_age_of(day) for day, *_ in calm)
    runs, percents = [], {}
    for variant, own in found.items():
        got = Counter(_age_of(day) for day, *_ in calm & own)
        percents[variant] = 100 * got.total() / len(calm)
        runs += [
            {"variant": variant, "age": age, "percent": 100 * got[age] / count}
            for age, count in wanted.items()
        ]
    rows = [
        [variant, f"{percent:.1f}%", f"{peaks.get(variant, size) / MIB:.1f} MiB"]
        for variant, percent in percents.items()
    ]
    part = section(
        title,
        f"{total / MIB:,.0f} MiB over {DAYS} days took at most {max(peaks.values()) / MIB:.1f} of "
        f"{size // MIB} MiB{'' if max(peaks.values()) <= size else ', which is TOO MUCH'}. As it "
        f"ages, the cutoff keeps {percents['cutoff']:.0f}% of the {len(calm):,} alerts "
        f"({_verdict(percents['cutoff'])}), and a plain ring {percents[RING]:.0f}%.",
        runs,
        [
            plot(
                "Alerts against age",
                runs,
                ("age", "age, days"),
                (lambda run: run["percent"], "alerts found, %"),
            )
        ],
        [[["Archive", "Alerts found", "Largest size"], *rows]],
        PAPER,
    )
    note = (
        f'"{ON_SENSOR}" is written by the engine itself, so that ageing spares the flows that '
        "have alerted. The others are imported, and stand for rules that were not known then."
    )
    return part | {"notes": [note]}


def _age_of(day: int) -> float:
    return (DAYS - 1 - day) // DAYS_PER_POINT * DAYS_PER_POINT + DAYS_PER_POINT / 2
