"""The second look after sustained overload: do the live and the late alerts make a calm run's?"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from ...engines.engine import LEDGER_FILE, Engine
from ...engines.runs import run_file, run_live
from ...formats.alerts import Alert, read_alerts
from ...formats.files import RULE_BYTES
from ...formats.jsonl import Record
from ...formats.rules import index_rules
from ...report.sections import median, plot, section, show, valid
from ...rig.scratch import scratch
from ...scoring.coverage import ALL_ALERTS, CLASS_GROUPS, coverage
from ...trace import Trace
from .ageing import archive_engine
from .lab import SENSOR_MIX, Lab
from .scapctl import run_tool, scapctl
from .subject import Subject

LOAD = 3
PLAIN, ARCHIVING = "no archive", "archive"
# The second look chooses the input and the logs itself. Each of these has a value.
CHOSEN_FLAGS = ("-l", "-r", "-A", "-K", "--runmode", "--daq")


def second_look(lab: Lab) -> Iterator[Record]:
    for engine in lab.engines:
        title = f"The second look: {engine.name.capitalize()}"
        yield lab.unless_quick(title) or _section(lab, archive_engine(lab, engine.name), title)


def offline_command(engine: Engine, directory: Path) -> list[str]:
    directory.mkdir()
    words = engine.using("stock").prepare(directory, directory)
    return [
        w
        for before, w in zip(["", *words], words, strict=False)
        if not {before, w} & {*CHOSEN_FLAGS}
    ]


def _share(subject: Subject, alerts: Sequence[Alert]) -> Record:
    rows = coverage(subject.calm, alerts, index_rules(subject.engine.rules), None)["rows"]
    classes = [
        tally for group in CLASS_GROUPS for tally in rows[group].values() if tally["expected"]
    ]
    return {
        "all": 100 * rows[ALL_ALERTS[0]][ALL_ALERTS[1]]["share"],
        "worst_class": 100 * min(tally["share"] for tally in classes),
    }


def _look_again(lab: Lab, subject: Subject, directory: Path, live: Sequence[Alert]) -> Record:
    stock, late_log, export = subject.engine, directory / "late", directory / "export.pcapng"
    command = offline_command(stock, directory / "second")
    started = time.monotonic()
    said = run_tool(
        *(scapctl(lab), "reinspect", directory / "live" / LEDGER_FILE, "-o", late_log, "--"),
        *command,
        cwd=stock.working_directory(directory / "second"),
    )
    seconds = time.monotonic() - started
    both = [*live, *(read_alerts(late_log, RULE_BYTES) if late_log.exists() else [])]
    run_tool(scapctl(lab), "archive", "export", directory / "archive", "-o", export)
    exported = Trace(export)
    frames = zip_longest(exported.frames(), subject.bench.trace.frames())
    # This run has the live one's clock, so that its thresholds fire as often.
    calm = Counter(alert.sid for alert in run_file(stock, exported).outcome.alerts)
    raised = Counter(alert.sid for alert in both)
    return {
        "both": _share(subject, both),
        "calm_alerts": calm.total(),
        "late_alerts": len(both) - len(live),
        "lacking": dict(calm - raised),
        "surplus": dict(raised - calm),
        "export_is_wire": all(ours == wire for ours, wire in frames),
        "seconds": seconds,
        "said": said,
    }


def _run(lab: Lab, subject: Subject, variant: str) -> Record:
    engine = subject.engine.as_variant(variant, "spool-size=0")
    with scratch(engine.work_dir) as directory:
        if variant == ARCHIVING:
            engine = engine.with_defaults(f"archive-dir={directory / 'archive'}")
        run = run_live(engine, subject.bench.trace, LOAD * subject.limit_mbps, directory / "live")
        stats, alerts = run.outcome.stats or {}, run.outcome.alerts
        record = {"invalid": run.invalid(), "live": _share(subject, alerts), "lost": stats["lost"]}
        if variant == ARCHIVING and not run.invalid():
            record |= _look_again(lab, subject, directory, alerts)
            record["missed"] = stats["archive_missed"]
    return record


def _row(run: Record) -> list[object]:
    return [
        f"{run['live']['all']:.1f}%",
        f"{run['both']['all']:.1f}%",
        f"{run['both']['worst_class']:.1f}%",
        run["calm_alerts"],
        run["late_alerts"],
        sum(run["lacking"].values()),
        sum(run["surplus"].values()),
        run["missed"],
        "yes" if run["export_is_wire"] else "NO",
        f"{run['seconds']:.0f}",
    ]


def _section(lab: Lab, engine: Engine, title: str) -> Record:
    subject = lab.subject(engine, SENSOR_MIX, LOAD)
    runs = lab.sweep(
        ["second look", subject.name], partial(_run, lab, subject), variant=[PLAIN, ARCHIVING]
    )
    looked = [run for run in valid(runs) if run["variant"] == ARCHIVING]
    exact = sum(not run["lacking"] and not run["surplus"] for run in looked)
    live = (lambda run: run["live"]["all"], "% of calm")
    plain, archiving = (
        show(median(runs, live[0], variant=v), unit="%") for v in (PLAIN, ARCHIVING)
    )
    both = show(median(looked, lambda run: run["both"]["all"]), unit="%")
    heading = [
        "Live",
        "With late",
        "Worst class",
        "Calm alerts",
        "Late alerts",
        "Lacking",
        "Surplus",
    ]
    heading += ["Packets missed", "Export is the wire", "Seconds"]
    part = section(
        title,
        f"At {LOAD} L without a spool, the live engine finds {archiving} of the alerts, or {plain} "
        f"without an archive. With the late ones it is {both}. Each rule has alerted exactly as "
        f"often as in a calm run in {exact} of {len(looked)} runs.",
        runs,
        [plot("Live alerts", runs, ("variant", "capture"), live)],
        [[heading, *map(_row, looked)]],
        "Section 8.1.3 gives a second engine the packets that can wait.",
    )
    return part | {"notes": [f"{subject.pace}."]}
