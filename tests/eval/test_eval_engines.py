import gzip
import os
from pathlib import Path

import pytest
from eval_samples import RULE, need_bed, need_engine, write_workload

from scap_eval.bed import Bed
from scap_eval.engines.engine import MIB
from scap_eval.engines.runs import run_file
from scap_eval.engines.snort import Snort
from scap_eval.engines.snort3 import Snort3
from scap_eval.errors import EvalError
from scap_eval.formats.labels import read_labels
from scap_eval.replay import replay
from scap_eval.rig.process import engine_core
from scap_eval.scoring.matching import score
from scap_eval.sensor import Sensor
from scap_eval.suricata import Suricata
from scap_eval.trace import Trace
from support.paths import ROOT


@pytest.fixture
def workload(tmp_path):
    directory = tmp_path / "a name, with spaces"
    directory.mkdir()
    return write_workload(directory)


@pytest.fixture(params=[Suricata, Snort, Snort3], ids=["suricata", "snort", "snort3"])
def engine(request, workload):
    kind = request.param
    packed = workload / "my [rules].gz"
    packed.write_bytes(gzip.compress(RULE.replace("\n", "\r\n").encode("utf-8-sig")))
    config = {Snort: workload / "snort.conf", Snort3: ROOT / "rules/snort3.lua"}.get(kind)
    return kind(need_engine(kind.name), [packed], memory=16 * MIB, config=config, work_dir=workload)


def test_a_file_run_finds_the_labels(engine, workload):
    run = run_file(engine, Trace(workload / "trace.pcap"))
    result = score(read_labels(workload / "labels.jsonl"), run.outcome.alerts)
    assert (len(result.found), result.unexpected) == (2, [])
    assert (run.outcome.counts.decoded, run.invalid()) == (200, None)


def test_a_live_engine_is_pinned_has_the_memory_and_sees_every_packet(engine, workload):
    need_bed()
    # Snort 3 takes so long over its first packet that the fast path may skip the marker there.
    capture = "stock" if engine.name == "snort3" else "tuned"
    with Bed() as bed, Sensor(engine.using(capture), bed) as sensor:
        assert 16 * MIB <= sensor.ring_bytes() <= 17 * MIB
        for thread in Path(f"/proc/{sensor.process.pid}/task").iterdir():
            assert os.sched_getaffinity(int(thread.name)) == {engine_core()}
        replay(bed, Trace(workload / "trace.pcap"), 50)
        sensor.wait_drained()
        outcome = sensor.stop()
    assert (outcome.counts.decoded, outcome.counts.dropped, len(outcome.alerts)) == (200, 0, 2)


def test_an_engine_that_refuses_to_start_is_quoted(workload):
    (workload / "snort.conf").write_text("no_such_keyword 1\n")
    engine = Snort(need_engine("snort"), [], config=workload / "snort.conf")
    with pytest.raises(EvalError, match=r"(?s)did not start.*no_such_keyword"):
        run_file(engine, Trace(workload / "trace.pcap"))


def test_scap_options_replace_defaults_repeat_and_are_quoted(tmp_path):
    options = ["spool-size=1G", "priority=1:port 53", "priority=2:tcp"]
    engine = Suricata(Path("suricata"), [], "scap", scap_options=options, work_dir=tmp_path)
    argument = engine.prepare(Path("t.pcap"), tmp_path)[-1]
    assert argument.startswith("--capture-plugin-args=memory=32M,")
    assert argument.endswith(',spool-size=1G,priority="1:port 53",priority=2:tcp')
    assert argument.count("spool-size") == 1
