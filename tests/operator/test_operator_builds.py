"""A plugin that was built for another build of its engine is refused, not run."""

import pytest
from operator_traffic import http_attack

from support.engines import Snort, Suricata
from support.paths import DAQ_DIR, PROGRAMS, SPD, SURICATA_YAML, UNPATCHED_SURICATA
from support.running import run
from support.spd import SpdSnort, needs_spd
from support.traffic import saved

OTHER_BUILDS = PROGRAMS / "other-builds"


@pytest.fixture
def capture(tmp_path):
    return saved(tmp_path / "in.pcap", http_attack(1))


@pytest.mark.parametrize(
    ("difference", "message"),
    [
        ("VERSION", "built for Suricata 8.0.999, not 8."),
        ("PROFILING", "built for a Suricata that differs in profiling"),
        ("LAYOUT", "built for a Suricata that differs in the layout of its packets"),
        ("FLOW", "built for a Suricata that differs in the layout of its flows"),
        ("THREAD", "built for a Suricata that differs in the layout of its threads"),
        ("INSTANCE", "built for a Suricata that differs in the layout of its settings"),
    ],
)
def test_suricata_refuses_the_plugin_of_another_build(tmp_path, capture, difference, message):
    engine = Suricata(tmp_path)
    command = [*engine.base_command(UNPATCHED_SURICATA), "-c", SURICATA_YAML]
    command += ["--set", f"plugins.0={OTHER_BUILDS}/suricata/{difference}.so"]
    command += ["--capture-plugin=scap", f"--capture-plugin-args=interface=file:{capture}"]
    status, output = run(command, tmp_path)
    assert status == 1
    assert message in output and "make SURICATA_INCLUDE=DIR" in output
    assert engine.ready not in output


@needs_spd
@pytest.mark.parametrize("difference", ["VERSION", "LAYOUT"])
def test_snort_refuses_the_preprocessor_of_another_build(tmp_path, capture, difference):
    engine = SpdSnort(tmp_path, "")
    other = f"{OTHER_BUILDS}/spd/{difference}.so"
    engine.config.write_text(engine.config.read_text().replace(str(SPD), other))
    status, output = engine.attempt(capture)
    assert status == 1
    assert "spd: it was built for another Snort" in output and engine.ready not in output


@pytest.mark.usefixtures("snort")
def test_snort_refuses_the_daq_module_of_another_api(tmp_path, capture):
    engine = Snort(tmp_path)
    command = [OTHER_BUILDS / "daq" if w == DAQ_DIR else w for w in engine.command(capture)]
    status, output = run(command, tmp_path)
    assert status == 1
    assert "Module API version (0x10001) differs" in output and engine.ready not in output
