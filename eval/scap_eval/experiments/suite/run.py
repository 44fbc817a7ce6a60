"""Runs the chosen experiments and writes their report."""

import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...engines.engine import MIB, PROPER_NAMES, Engine
from ...engines.locate import find_libraries, find_rules, find_slow_rules
from ...errors import EvalError
from ...formats.jsonl import Record, read_record
from ...report.machine import describe_machine, engine_version
from ...report.page import write_page, write_plots
from ...report.sections import has_every_variant, skipped
from ...terminal import complain, progress, say
from .journal import Journal, digest_files, write_whole
from .lab import Lab, generator_digest, sessions
from .subject import engine_files

VERSION = 1
RESULTS_NAME, REPORT_NAME = "results.json", "report.html"
MODULE = Path("/sys/module/streamcap")  # backend=auto takes it
PAPER_MEMORY_MIB = 500  # in the dissertation's burst experiments


def run_suite(
    options: Namespace,
    experiments: Mapping[str, Callable[[Lab], Iterator[Record]]],
    engines: Sequence[Engine],
    absent: dict[str, str],
) -> Record:
    """absent has the reason for each engine that is left out."""
    journal = Journal(options.out / "steps", _set_up(options, engines))
    if options.fresh and options.only:
        journal.renew()
    elif options.fresh:
        journal.clear()
        (options.out / RESULTS_NAME).unlink(missing_ok=True)
    lab, started = Lab(options, engines, journal), time.monotonic()
    earlier = _earlier(options.out, journal)
    parts = {
        name: [part for part in earlier["sections"] if part.get("experiment") == name]
        for name in experiments
    }
    chosen = [name for name in experiments if name in (options.only or experiments)]
    failures, minutes = [], {}
    for number, name in enumerate(chosen, 1):
        progress(f"== experiment {number} of {len(chosen)}: {name}")
        parts[name], begun = [], time.monotonic()
        try:
            for part in experiments[name](lab):
                parts[name].append(part | {"experiment": name})
                say(f"{part['title']}: {part['finding'] or 'not run: ' + part['skipped']}")
        except BrokenPipeError:
            raise
        except Exception as error:
            # Hours of other experiments should not wait for this one.
            if not isinstance(error, EvalError | OSError):
                complain(traceback.format_exc())
            complain(f"{name}: {error}")
            failures.append(name)
            parts[name].append(skipped(name, f"it failed: {error}") | {"experiment": name})
        minutes[name] = (time.monotonic() - begun) / 60
    sections = [part for name in experiments for part in parts[name]]
    sections += [skipped(PROPER_NAMES[name], reason) for name, reason in absent.items()]
    about = dict(earlier["about"]) | _about(lab, time.monotonic() - started)
    about["Minutes"] = ", ".join(f"{name} {spent:.1f}" for name, spent in minutes.items())
    result = {
        "version": VERSION,
        "set_up": journal.set_up,
        "about": list(about.items()),
        "sections": sections,
    }
    write_whole(options.out / RESULTS_NAME, result)
    write_page(options.out / REPORT_NAME, "Scap evaluation", result)
    write_plots(options.out / "plots", sections)
    say(f"Wrote {options.out / REPORT_NAME} and {RESULTS_NAME}.")
    if failures:
        raise EvalError(f"these experiments failed: {', '.join(failures)}")
    return result | {"valid": all(map(has_every_variant, sections))}


def _set_up(options: Namespace, engines: Sequence[Engine]) -> list[object]:
    """All that a stored measurement depends on."""
    files = find_libraries(options) + sessions(options)
    for engine in engines:
        classes = find_rules(options) / f"{engine.name}-classes.rules"
        more = filter(Path.exists, [find_slow_rules(engine.name, options), classes])
        rules = [*engine.rules, *(options.coverage_rules or ()), *more]
        files += engine_files(replace(engine, rules=rules))
    settings = [options.quick, options.seed, options.scap_option, options.home_net, options.slow]
    return [describe_machine(), settings, digest_files(files), generator_digest(), MODULE.exists()]


def _earlier(directory: Path, journal: Journal) -> Record:
    """The last results, if they were measured in the same way. --only leaves the rest of them."""
    path = directory / RESULTS_NAME
    try:
        result = read_record(path) if path.exists() else {}
    except ValueError:
        result = {}
    same = result.get("version") == VERSION and result.get("set_up") == journal.set_up
    return result if same else {"about": [], "sections": []}


def _about(lab: Lab, seconds: float) -> dict[str, str]:
    about = {
        "Machine": describe_machine(),
        "Written": f"{time.strftime('%Y-%m-%d %H:%M %Z')}, after {seconds / 60:.1f} minutes",
        "Points": "Each is the median and range of its runs, which are counted under the plots."
        + " A quick run is a guide only." * lab.quick,
        "Traffic": f"Generated with seed {lab.options.seed}, as are its labels.",
        "Cores": "The engine and all of scap's threads share one. The replayer has another.",
        "Captures": "All have the same memory. tuned is bypass for Suricata, PPM's fast path "
        "for Snort 2.9, and Hyperscan with the latency fast path for Snort 3; spd is Snort 2.9's "
        "stock capture with the preprocessor. Under sustained load "
        "scap's spool is off, or where it is called full, as large as the memory.",
        "Slowing": "Where the replayer could not offer the highest load, a real-time process takes "
        "a fixed share of the engine's core, for every capture alike. L is found at that slowing.",
        "L": "The highest rate at which stock capture drops under 0.01% of the same trace.",
    }
    for engine in lab.engines:
        memory = engine.memory // MIB
        about[engine.proper_name] = (
            f"{engine_version(engine)} with {', '.join(path.name for path in engine.rules)}. It "
            f"has {memory} MiB, 1/{PAPER_MEMORY_MIB / memory:.0f} of the dissertation's "
            f"{PAPER_MEMORY_MIB}, and traces are scaled with it to ten times that."
        )
    if rules := lab.options.coverage_rules:
        about["Suricata's rules for coverage"] = ", ".join(path.name for path in rules)
    for subject in lab.subjects.values():
        slowed = f", slowed {subject.engine.slow:g} times" * (subject.engine.slow > 1)
        about[f"{subject.name}, {subject.mix} mix{slowed}"] = (
            f"L is {subject.limit_mbps:.0f} Mbit/s on {subject.bench.trace.size // MIB} MiB."
            f" When calm it finds {len(subject.calm.found)} of {len(subject.calm.labels)} attacks."
        )
    return about
