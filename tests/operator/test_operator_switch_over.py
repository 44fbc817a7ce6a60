"""What the manual's switch-over relies on: -T, the refusal of inline sensors, and offloads."""

import re

import pytest
from operator_sensor import inspect
from operator_traffic import alerted, http_attack

from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import Snort, Suricata
from support.paths import PLUGIN, SURICATA_YAML, UNPATCHED_SURICATA
from support.running import Running, run
from support.traffic import saved

IN_ORDER = "the source, options and paths are in order"
MERGING = ("generic-receive-offload", "tx-tcp-segmentation", "generic-segmentation-offload")


def check(engine, bed, *arguments, source=None, options=(), prefix=()):
    return engine.attempt(
        source or bed.sensor_interface,
        "-T",
        *arguments,
        options=options,
        wrap=lambda command: bed.wrap([*prefix, *command]),
    )


def test_the_check_names_each_mistake(engine_class, bed, tmp_path):
    engine = engine_class(tmp_path)
    (tmp_path / "closed").mkdir(0o555)
    as_the_service = ["setpriv", "--bounding-set=-dac_override"]
    for option, cause in [
        ("memroy=1G", 'unknown option "memroy"'),
        ("memory=1M", "memory is too small"),
        ("bpf-filter=port x y", "bad BPF filter"),
        ("ledger=absent/ledger.jsonl", "cannot write ledger absent/ledger.jsonl: No such file"),
        ("stats-file=closed/a.json", "cannot write stats-file closed/a.json: Permission denied"),
        ("spool-dir=closed/spool", "cannot write spool-dir closed/spool: Permission denied"),
    ]:
        status, output = check(engine, bed, options=[option], prefix=as_the_service)
        assert status != 0 and cause in output, output
    status, output = check(engine, bed, source="absent0")
    assert status != 0 and "no such interface: absent0" in output


def test_the_check_leaves_nothing_behind_and_a_running_sensor_alone(engine_class, bed, tmp_path):
    engine, checker = engine_class(tmp_path), engine_class(tmp_path / "checker")
    checker.options = engine.options
    status, output = check(checker, bed, options=["ledger=auto", "disable-offloading"])
    assert status == 0 and IN_ORDER in output, output
    assert not engine.stats_file.exists() and not engine.spool_dir.exists()
    assert not list(tmp_path.rglob("*ledger*")) and merging(bed)
    with engine.listen(bed):
        status, output = check(checker, bed)
        assert status == 0, output
        assert inspect(bed, engine, http_attack(1))["running"]


def test_the_check_fails_without_the_plugin_and_works_in_an_unpatched_suricata(bed, tmp_path):
    engine = Suricata(tmp_path)
    status, output = check(engine, bed, "--set", f"plugins.0={tmp_path}/scap.so")
    assert status != 0 and "No capture plugin found" in output
    command = [*engine.base_command(UNPATCHED_SURICATA), "-T", "-c", SURICATA_YAML]
    command += ["--set", f"plugins.0={PLUGIN}", "--capture-plugin=scap"]
    status, output = run([*command, "--capture-plugin-args=interface=absent0"], tmp_path)
    assert status != 0 and "no such interface: absent0" in output


def including(engine, text):
    path = engine.directory / "more.yaml"
    path.write_text(f"%YAML 1.1\n---\n{text}\n")
    return ["--include", path]


@pytest.mark.parametrize(
    "text",
    [
        "af-packet: [{interface: sensor0, copy-mode: ips, copy-iface: replay0}]",
        "af-packet: [{interface: eth7, copy-iface: eth8}, {interface: default, copy-mode: tap}]",
        "netmap: [{interface: sensor0, copy-mode: ips, copy-iface: replay0}]",
        "dpdk: {interfaces: [{interface: a, copy-mode: ips, copy-iface: b}]}",
        "firewall: {enabled: yes}",
    ],
)
def test_an_inline_suricata_is_refused(bed, tmp_path, text):
    engine = Suricata(tmp_path)
    arguments = including(engine, text)
    for status, output in (
        check(engine, bed, *arguments),
        engine.attempt(bed.sensor_interface, *arguments, wrap=bed.wrap),
    ):
        assert status != 0 and "Scap is passive" in output, output


def test_a_copy_mode_that_copies_nothing_is_passive(bed, tmp_path):
    engine = Suricata(tmp_path)
    idle = "af-packet: [{interface: sensor0, copy-mode: ips, bpf-filter: not port 873}]"
    status, output = check(engine, bed, *including(engine, idle))
    assert status == 0 and 'bpf-filter "not port 873" does not apply' in output
    inline = "af-packet: [{interface: sensor0, copy-mode: ips, copy-iface: replay0}]"
    engine.read(saved(tmp_path / "in.pcap", http_attack(1)), *including(engine, inline))
    assert alerted(engine) == {1}


@pytest.mark.parametrize(
    ("line", "arguments", "cause"),
    [
        ("config policy_mode: inline", [], r"Scap is passive.*snort\.conf\(\d+\)"),
        ("config daq: nfq", [], "Scap is passive.*config daq: nfq"),
        ("config daq_mode: inline", [], "scap DAQ does not support inline"),
        ("", ["-Q"], "scap DAQ does not support inline"),
    ],
)
def test_an_inline_snort_is_refused(snort, bed, tmp_path, line, arguments, cause):
    engine = Snort(tmp_path)
    engine.config.write_text(f"{line}\n{engine.config.read_text()}")
    for status, output in (
        check(engine, bed, *arguments),
        engine.attempt(bed.sensor_interface, *arguments, wrap=bed.wrap),
    ):
        assert status != 0 and re.search(cause, output), output


def merging(bed, interface=None):
    features = bed.run("ethtool", "-k", interface or bed.sensor_interface)
    return {name for name in MERGING if f"{name}: on" in features}


def test_offloads_stay_off_on_joined_interfaces_when_stock_suricata_exits(
    engine_class, bed, tmp_path
):
    bed.add_pair("replay1", "sensor1")
    stock, engine = Suricata(tmp_path / "stock"), engine_class(tmp_path)
    command = [*stock.base_command(), "--af-packet=sensor0", "--runmode", "single"]
    asked = ["disable-offloading"] * (engine_class is not Suricata)
    joined = bed.wrap(engine.command("sensor0:sensor1", options=asked))
    assert merging(bed) == set(MERGING)
    with (
        Running(bed.wrap(command), stock.directory, stock.ready) as old,
        Running(joined, tmp_path, engine.ready) as new,
    ):
        assert not merging(bed, "sensor1")
        old.stop()
        new.wait_for_output("sensor0: set gro off")
        wait_until(lambda: not merging(bed), PATIENCE, "the offloads to be off")
        new.stop()
    assert merging(bed) == merging(bed, "sensor1") == set(MERGING)


def test_without_the_right_to_turn_offloads_off_the_log_has_the_command(bed, tmp_path):
    engine = Suricata(tmp_path)
    command = ["setpriv", "--bounding-set=-net_admin", *engine.command(bed.sensor_interface)]
    with Running(bed.wrap(command), tmp_path, engine.ready) as running:
        inspect(bed, engine, http_attack(1))
        (remedy,) = re.findall("needs CAP_NET_ADMIN; run: (.*)", running.stop())
    bed.run(*remedy.split())
    assert not merging(bed)
