"""The second look after sustained overload: do the live and the late alerts make a calm run's?"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from ...bed import Bed
from ...engines.engine import LEDGER_FILE, Engine
from ...engines.runs import Run, run_file
from ...formats.alerts import Alert, read_alerts
from ...formats.files import RULE_BYTES
from ...formats.jsonl import Record
from ...formats.rules import index_rules
from ...replay import replay
from ...report.sections import median, plot, section, show, valid
from ...rig.process import replayer_core
from ...rig.scratch import scratch
from ...scoring.coverage import ALL_ALERTS, CLASS_GROUPS, coverage
from ...sensor import Sensor
from ...trace import Trace
from .ageing import archive_engine
from .lab import SENSOR_MIX, Lab
from .scapctl import run_tool, scapctl
from .subject import Subject

LOAD = 3
PLAIN, SHARED, APART = "no archive", "one core", "capture on another core"
# The second look chooses the input and the logs itself. Each of these has a value.
CHOSEN_FLAGS = ("-l", "-r", "-A", "-K", "--runmode", "--daq")
HEADING = (
    *("Sensor", "Live", "With late", "Worst class", "Calm alerts", "Late alerts", "Lacking"),
    *("Surplus, late", "Surplus, live", "Packets missed", "Export is the wire", "Seconds"),
)


def second_look(lab: Lab) -> Iterator[Record]:
    for engine in lab.engines:
        title = f"The second look: {engine.proper_name}"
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
    exported, wire = Trace(export), subject.bench.trace
    is_wire = all(ours == sent for ours, sent in zip_longest(exported.frames(), wire.frames()))
    # A whole export has the live run's clock, so that its thresholds fire as often.
    calm_run = run_file(stock, exported if is_wire else wire)
    calm = Counter(alert.sid for alert in calm_run.outcome.alerts)
    raised = Counter(alert.sid for alert in both)
    # After a gap the live engine may raise alerts that a calm one does not, as with stock loss.
    false_live = Counter(alert.sid for alert in live) - calm
    return {
        "both": _share(subject, both),
        "calm_alerts": calm.total(),
        "late_alerts": len(both) - len(live),
        "lacking": dict(calm - raised),
        "false_live": dict(false_live),
        "surplus": dict(raised - calm - false_live),
        "export_is_wire": is_wire,
        "seconds": seconds,
        "said": said,
    }


def _replay(subject: Subject, engine: Engine, directory: Path, variant: str) -> Run:
    trace = subject.bench.trace
    with Bed(trace.mtu) as bed, Sensor(engine, bed, directory) as sensor:
        if variant == APART:
            sensor.process.move_threads("scap-", replayer_core())
        sent = replay(bed, trace, LOAD * subject.limit_mbps)
        sensor.wait_drained()
        return Run(engine, sensor.stop(), sent.packets, sent)


def _run(lab: Lab, subject: Subject, variant: str) -> Record:
    engine = subject.engine.as_variant(variant, "spool-size=0")
    with scratch(engine.work_dir) as directory:
        if variant != PLAIN:
            engine = engine.with_defaults(f"archive-dir={directory / 'archive'}")
        run = _replay(subject, engine, directory / "live", variant)
        stats, alerts = run.outcome.stats or {}, run.outcome.alerts
        record = {"invalid": run.invalid(), "live": _share(subject, alerts), "lost": stats["lost"]}
        if variant != PLAIN and not run.invalid():
            record |= _look_again(lab, subject, directory, alerts)
            record["missed"] = stats["archive_missed"]
    return record


def _row(run: Record) -> list[object]:
    return [
        run["variant"],
        f"{run['live']['all']:.1f}%",
        f"{run['both']['all']:.1f}%",
        f"{run['both']['worst_class']:.1f}%",
        run["calm_alerts"],
        run["late_alerts"],
        sum(run["lacking"].values()),
        sum(run["surplus"].values()),
        sum(run["false_live"].values()),
        run["missed"],
        "yes" if run["export_is_wire"] else "NO",
        f"{run['seconds']:.0f}",
    ]


def _verdict(runs: Sequence[Record], variant: str) -> str:
    looked = [run for run in valid(runs) if run["variant"] == variant]
    live = show(median(looked, lambda run: run["live"]["all"]), unit="%")
    both = show(median(looked, lambda run: run["both"]["all"]), unit="%")
    exact = sum(
        run["export_is_wire"] and not (run["lacking"] or run["surplus"] or run["false_live"])
        for run in looked
    )
    return (
        f"With {variant} it finds {live}, and {both} with the late ones; the export is the wire "
        f"and each rule has alerted as often as in a calm run in {exact} of {len(looked)} runs."
    )


def _section(lab: Lab, engine: Engine, title: str) -> Record:
    subject = lab.subject(engine, SENSOR_MIX, LOAD)
    runs = lab.sweep(
        ["second look", subject.name], partial(_run, lab, subject), variant=[PLAIN, SHARED, APART]
    )
    live = (lambda run: run["live"]["all"], "% of calm")
    plain = show(median(runs, live[0], variant=PLAIN), unit="%")
    part = section(
        title,
        f"At {LOAD} L without a spool or an archive, the live engine finds {plain} of the alerts. "
        f"{_verdict(runs, SHARED)} {_verdict(runs, APART)}",
        runs,
        [plot("Live alerts", runs, ("variant", "capture"), live)],
        [[[*HEADING], *(_row(run) for run in valid(runs) if run["variant"] != PLAIN)]],
        "Section 8.1.3 gives a second engine the packets that can wait.",
    )
    apart = (
        f"With \"{APART}\", scap's threads share the replayer's core, and the engine has its own."
    )
    return part | {"notes": [f"{subject.pace}.", apart]}
