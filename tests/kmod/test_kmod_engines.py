"""The generated trace through both real engines on the module, against their stock capture."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from guest_sensor import GuestSensor

from scap_eval.engines.runs import run_file
from scap_eval.engines.snort import Snort
from scap_eval.formats.alerts import alert_counts
from scap_eval.formats.labels import read_labels
from scap_eval.formats.ledger import counters_add_up
from scap_eval.replay import replay
from scap_eval.scoring.accounting import explain
from scap_eval.scoring.matching import score
from scap_eval.suricata import Suricata
from scap_eval.trace import Trace
from support.accounts import ON_DEBUG_KERNEL
from support.archive import exported, listed
from support.backlog import SMALL_SPOOL
from support.paths import DAQ_DIR, ROOT, SURICATA
from support.scapctl import PLAIN, Scapctl
from support.sending import play
from support.traffic import KIB, MIB, download

ENGINE_CPU = 1  # as GuestBed.spawn chooses
# What the softirq must carry with time to spare for the intake thread, under KASAN too.
MBPS = 2 if ON_DEBUG_KERNEL else 15


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The 200 attacks take 5 MB of it."""
    directory = tmp_path_factory.mktemp("trace")
    generate = ["generate", "--seed", "7", "--size", "12M", "--quiet", "--out", directory]
    subprocess.run([sys.executable, "-m", "scap_traces", *generate], check=True)
    return directory


@pytest.fixture
def trace(generated):
    return Trace(generated / "trace.pcap")


@pytest.fixture(params=["suricata", "snort"])
def stock(request):
    rules = [ROOT / f"rules/{request.param}.rules"]
    if request.param == "suricata":
        return Suricata(SURICATA, rules)
    program = Path(request.getfixturevalue("snort"))
    return Snort(program, rules, config=ROOT / "rules/snort.conf", daq_dir=DAQ_DIR)


@pytest.fixture
def side_by_side(stock, guest_bed, tmp_path):
    """Stock capture and the module on one link, with the softirq on the engines' processor."""

    @contextmanager
    def listen(memory, *options):
        guest_bed.steer_to(ENGINE_CPU)
        # The host's Hyperscan cache is for another processor.
        theirs = replace(stock, memory=memory, work_dir=tmp_path.parent / "guest-cache")
        settings = ["backend=kmod", *options]
        ours = replace(theirs, capture="scap", scap_options=settings)
        with (
            GuestSensor(theirs, guest_bed, tmp_path / "stock") as on_stock,
            GuestSensor(ours, guest_bed, tmp_path / "kmod") as on_module,
        ):
            yield on_stock, on_module

    return listen


def finish(on_stock, on_module, packets):
    # In this order, because more is sent to find the end of the stock ring.
    ours = on_module.finish(packets)
    assert ours.stats["backend"] == "kmod"
    assert counters_add_up(ours.stats) and ours.stats["seen"] == packets
    return on_stock.finish(packets), ours


def test_a_link_that_loses_nothing_gives_the_stock_alerts(side_by_side, guest_bed, trace):
    """A slow machine builds a backlog: it has memory for all of it, and none of it is merged."""
    with side_by_side(128 * MIB, "deliver=packets") as sensors:
        replay(guest_bed, trace, MBPS)
        expected, ours = finish(*sensors, trace.packets)
    assert expected.counts.dropped == 0 and len(expected.alerts) >= 190
    assert alert_counts(ours.alerts) == alert_counts(expected.alerts)
    assert ours.stats["delivered_by"]["original"] == ours.counts.decoded == trace.packets


def test_overload_costs_only_tails_and_less_than_on_stock_capture(
    side_by_side, stock, guest_bed, trace, generated
):
    """An overload that does not depend on the machine's speed: the workers stand still."""
    labels = read_labels(generated / "labels.jsonl")
    calm = score(labels, run_file(stock, trace).outcome.alerts)
    # A busy host stretches the replay past the usual max-delay, and then heads expire too.
    options = [SMALL_SPOOL, "triage=no", "max-delay=10min"]
    with side_by_side(10 * MIB, *options) as (on_stock, on_module):
        with on_stock.worker_held(), on_module.worker_held():
            replay(guest_bed, trace, MBPS)
        theirs, ours = finish(on_stock, on_module, trace.packets)
    missed = score(labels, ours.alerts).missed(calm)
    assert theirs.counts.dropped > 0
    assert len(missed) < len(score(labels, theirs.alerts).missed(calm))
    assert ours.stats["kernel_dropped"] > 0 and ours.stats["lost"] == 0
    assert ours.counts.dropped == ours.stats["shed"]
    assert missed and {label.position for label in missed} == {"tail"}
    assert all(explain(label, ours.ledger, None) for label in missed)


def archiving(stock, bed, directory, *options):
    options = ["backend=kmod", f"archive-dir={directory / 'archive'}", *options]
    engine = replace(stock, capture="scap", memory=128 * MIB, scap_options=options)
    engine = replace(engine, work_dir=directory.parent / "guest-cache")
    return GuestSensor(engine, bed, directory / "kmod")


def test_the_module_drops_nothing_that_the_archive_wants(stock, guest_bed, trace, tmp_path):
    with archiving(stock, guest_bed, tmp_path, "cutoff=4K") as sensor:
        replay(guest_bed, trace, MBPS)
        stats = sensor.finish(trace.packets).stats
    assert stats["filtered"] and not stats["kernel_dropped"] and not stats["archive_missed"]
    assert exported(Scapctl(PLAIN), tmp_path / "archive") == list(trace.frames())


# Suricata's flow manager waits by the wall clock, and may not stop once that has been set back.
@pytest.mark.parametrize("stock", ["snort"], indirect=True)
@pytest.mark.full
def test_no_segment_of_the_archive_spans_a_leap_of_the_clock(stock, guest_bed, shipped, tmp_path):
    """It is here because only a guest has a clock that a test may set."""
    day, flows = 86_400, [download(number, 8 * KIB) for number in range(3)]

    def set_clock(seconds):
        guest_bed.guest.shell(f"date -s @$(($(date +%s) + {seconds}))")

    with archiving(stock, guest_bed, tmp_path) as sensor:
        play(guest_bed, flows[0])
        set_clock(day)
        try:
            play(guest_bed, flows[1])
        finally:
            set_clock(2 - day)  # each setting loses a fraction of a second
        play(guest_bed, flows[2])
        sensor.finish(sum(map(len, flows)))
    held = [segment for segment in listed(shipped, tmp_path / "archive") if segment["packets"]]
    assert [segment["packets"] for segment in held] == list(map(len, flows))
    assert all(segment["end"] - segment["start"] < day / 2 for segment in held)
    assert exported(shipped, tmp_path / "archive") == flows[0] + flows[2] + flows[1]
