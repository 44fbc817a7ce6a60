"""scap-plugin with an unpatched Suricata: its trial, and the fallback to stock capture."""

import json
import re
import signal
import socket
import sys

import pytest

from scap_eval.rig.namespace import replay_socket
from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.engines import Suricata
from support.paths import PLUGIN, PROGRAMS, ROOT, SURICATA_YAML, UNPATCHED_SURICATA
from support.running import Running, run
from support.traffic import download

SOURCES = ROOT / "suricata-capture-scap/scap-plugin"
OTHER_VERSION = PROGRAMS / "other-builds/suricata/VERSION.so"
CAUSE = "the plugin was built for Suricata 8.0.999, not 8."


def scap_plugin(*plugins, suricata=UNPATCHED_SURICATA):
    options = [f"--suricata={suricata}", *(f"--plugin={plugin}" for plugin in plugins)]
    return [sys.executable, "-B", SOURCES / "main.py", *options]


def sensor_command(engine, plugin, settings, *arguments):
    included = engine.directory / "scap.yaml"
    included.write_text(f"%YAML 1.1\n---\n{settings}\n")
    words = [*engine.base_command()[1:], "-c", SURICATA_YAML, "--include", included, *arguments]
    return [str(word) for word in (*scap_plugin(plugin), "run", *words)]


def attack(bed, number, port=7000, interface=None):
    with replay_socket(bed, interface) as link:
        for frame in download(number, 10, b"MARKER", port=port):
            link.send(frame)


def wait_for_alerts(engine, count):
    log = engine.directory / "fast.log"
    wait_until(lambda: log.read_text().count("\n") >= count, PATIENCE, "the alerts")


def samples(scapctl):
    found = re.findall(r'^scap_(\w+){file=".*/(.*?)".*} (\S+)', scapctl("metrics").out, re.M)
    return {(name, file): float(value) for name, file, value in found}


def test_check_takes_the_first_plugin_that_fits(tmp_path):
    status, output = run([*scap_plugin("absent.so", OTHER_VERSION, PLUGIN), "check"], tmp_path)
    assert (status, output) == (0, f"scap-plugin: {PLUGIN} fits {UNPATCHED_SURICATA}\n")


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (OTHER_VERSION, CAUSE),
        (OTHER_VERSION.with_name("FLOW.so"), "differs in the layout of its flows. "),
        (SURICATA_YAML, "Suricata cannot load the plugin: "),
        ("absent.so", "there is no "),
    ],
    ids=["version", "layout", "damaged", "absent"],
)
def test_check_names_the_cause_and_the_remedy(tmp_path, plugin, cause):
    status, output = run([*scap_plugin(plugin), "check"], tmp_path)
    (line,) = output.splitlines()
    assert status == 3 and cause in line and "scap-plugin rebuild" in line


@pytest.mark.parametrize(
    ("script", "cause"), [("kill -KILL $$", "died of signal 9"), ("exit 0", "did not detect")]
)
def test_an_engine_that_dies_or_is_blind_with_the_plugin_does_not_fit(tmp_path, script, cause):
    engine = tmp_path / "suricata"
    engine.write_text(f"#!/bin/sh\n{script}\n")
    engine.chmod(0o755)
    status, output = run([*scap_plugin(PLUGIN, suricata=engine), "check"], tmp_path)
    assert status == 3 and cause in output


def test_the_trial_does_not_report_to_systemd(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(str(tmp_path / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())
        assert run([*scap_plugin(PLUGIN), "check"], tmp_path)[0] == 0
        with pytest.raises(BlockingIOError):
            manager.recv(100)


def test_a_mistake_in_the_options_is_an_error_and_no_cause_to_fall_back(tmp_path):
    settings = "scap: [{interface: 'file:x', memory: lots}]"
    status, output = run(sensor_command(Suricata(tmp_path), PLUGIN, settings, "--scap"), tmp_path)
    assert status == 1 and "lots" in output and "af-packet" not in output


def test_the_configurations_own_plugins_stay(tmp_path):
    settings = "plugins: [/theirs.so]"
    command = sensor_command(Suricata(tmp_path), PLUGIN, settings, "-i", "a", "--dump-config")
    listed = re.findall(r"^plugins\.\w+ = (.*)", run(command, tmp_path)[1], re.MULTILINE)
    assert set(listed) == {"/theirs.so", str(PLUGIN)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "give --scap"), (["--scap"], "no interface"), (["--scap=file:x"], "only a live capture")],
)
def test_what_cannot_fall_back_is_an_error(tmp_path, arguments, cause):
    status, output = run(sensor_command(Suricata(tmp_path), "absent", "", *arguments), tmp_path)
    assert status == 1 and cause in output and not (tmp_path / "run").exists()


FILTER_IN_LINES = """scap:
  - interface: a
    bpf-filter: |
      net 198.18.0.0/16 or
      len = 60 or
      net 198.19.0.0/16
    threads: 1"""
APART = "scap: [{interface: a}, {interface: b}]\nlivedev: {use-for-tracking: false}"


@pytest.mark.parametrize(
    ("settings", "arguments", "words", "sources"),
    [
        (FILTER_IN_LINES, [], ["filter=net 198.18.0.0/16 or len = 60 or net 198.19.0.0/16"], ["a"]),
        (
            "",
            ['--capture-plugin-args= interface = "a",bpf-filter="tcp", x="1,bpf-filter=y"'],
            ["--af-packet=a", "bpf-filter=tcp"],
            ["a"],
        ),
        ("", ["-i", "a:absent", "-i", "c:1"], ["=a", "=absent", "=c"], ["a:absent", "c:1"]),
        ("af-packet: [{interface: a, mmap-locked: yes}]", ["-i", "a"], ["mmap-locked=no"], ["a"]),
        (APART, [], ["--af-packet=a", "--af-packet=b"], ["a:b"]),
    ],
    ids=["lines", "quotes", "members", "locked", "joined"],
)
def test_the_fallback_reads_the_settings_as_the_plugin_does(
    tmp_path, settings, arguments, words, sources
):
    """The engine is real for its configuration, and prints the arguments of a capture."""
    engine = tmp_path / "engine"
    script = f'[ "$1" != --dump-config ] || exec {UNPATCHED_SURICATA} "$@"; printf "%s\\n" "$@"'
    engine.write_text(f"#!/bin/sh\n{script}\n")
    engine.chmod(0o755)
    command = sensor_command(Suricata(tmp_path), "absent", settings, "--scap", *arguments)
    command[3] = f"--suricata={engine}"
    given = run(command, tmp_path)[1].splitlines()
    assert all(any(each.endswith(word) for each in given) for word in words), given
    assert "--af-packet=1" not in given
    assert sorted(path.stem for path in tmp_path.glob("run/*")) == [
        f"suricata-{s}" for s in sources
    ]


@pytest.mark.full
def test_a_fallback_on_another_interface_is_forgotten_once_the_plugin_runs(bed, tmp_path):
    engine = Suricata(tmp_path)
    bed.add_pair("replay1", "sensor1")
    for plugin, interface in [(OTHER_VERSION, "sensor1"), (PLUGIN, "sensor0")]:
        command = bed.wrap(sensor_command(engine, plugin, "", "-i", interface))
        with Running(command, tmp_path, engine.ready) as running:
            running.stop()
    assert [path.name for path in tmp_path.glob("run/*")] == ["suricata-sensor0.json"]


def test_a_sensor_falls_back_and_says_so(bed, tmp_path, scapctl):
    engine, file = Suricata(tmp_path), "suricata-sensor0.json"
    settings = "scap: [{interface: sensor0}, {interface: default, bpf-filter: not port 873}]"
    command = bed.wrap(sensor_command(engine, OTHER_VERSION, settings, "--scap"))
    with Running(command, tmp_path, engine.ready) as running:
        attack(bed, 1, port=873)
        attack(bed, 2)
        wait_for_alerts(engine, 1)
        status, shown, _ = scapctl("status")
        assert status == 3 and "sensor0: ON STOCK CAPTURE" in shown and CAUSE in shown
        assert f"process {running.process.pid}\n" in shown
        # Its age must not count against it, since nothing renews it.
        path = tmp_path / "run" / file
        path.write_text(json.dumps(json.loads(path.read_text()) | {"time": 1}))
        metrics = samples(scapctl)
        assert metrics.pop(("stats_time_seconds", file)) > 1
        assert metrics == {("up", file): 1, ("fallback", file): 1}
        output = running.stop()
    assert CAUSE in output and "Suricata runs on stock af-packet capture" in output
    assert set(engine.alerts()) == {(1, 20002)}
    assert samples(scapctl)["up", file] == 0 and "stopped" in scapctl("status").out


@pytest.mark.full
def test_the_plugin_takes_over_the_file_of_a_fallback(bed, tmp_path, scapctl):
    engine, file = Suricata(tmp_path), "suricata-sensor0.json"
    command = bed.wrap(sensor_command(engine, OTHER_VERSION, "", "--scap=sensor0"))
    with Running(command, tmp_path, engine.ready):
        assert samples(scapctl)["fallback", file] == 1
    command = bed.wrap(sensor_command(engine, PLUGIN, "", "--scap=sensor0"))
    with Running(command, tmp_path, engine.ready) as running:
        attack(bed, 3)
        wait_for_alerts(engine, 1)
        wait_until(lambda: scapctl("status").status == 0, PATIENCE, "the statistics")
        assert [key for key in samples(scapctl) if key[0] == "fallback"] == [("fallback", file)]
        assert samples(scapctl)["fallback", file] == 0
        assert "scap-plugin" not in running.stop()


@pytest.mark.full
def test_joined_interfaces_fall_back_and_a_named_file_tells_of_it(bed, tmp_path, scapctl):
    bed.add_pair("replay1", "sensor1")
    engine = Suricata(tmp_path)
    options = f"--capture-plugin-args=interface=sensor0:sensor1,stats-file={engine.stats_file}"
    command = bed.wrap(sensor_command(engine, OTHER_VERSION, "", "--scap", options))
    with Running(command, tmp_path, engine.ready) as running:
        attack(bed, 1)
        attack(bed, 2, interface="replay1")
        wait_for_alerts(engine, 2)
        assert "sensor0:sensor1: ON STOCK" in scapctl("status", engine.stats_file).out
        running.send(signal.SIGKILL)
    assert "sensor0:sensor1: stopped" in scapctl("status", engine.stats_file).out


@pytest.mark.full
def test_the_fallback_keeps_the_interfaces_own_entry(bed, tmp_path):
    engine = Suricata(tmp_path)
    settings = "af-packet: [{interface: other}, {interface: sensor0, threads: 1}]\n"
    settings += "scap: [{interface: sensor0, bpf-filter: not port 873}]"
    command = bed.wrap(sensor_command(engine, OTHER_VERSION, settings, "--scap"))
    with Running(command, tmp_path, engine.ready) as running:
        attack(bed, 1, port=873)
        attack(bed, 2)
        wait_for_alerts(engine, 1)
        assert "W: 1 " in running.stop()
    assert set(engine.alerts()) == {(1, 20002)}


@pytest.mark.full
def test_the_fallback_captures_even_if_it_cannot_be_reported(bed, tmp_path):
    (tmp_path / "run").touch()
    engine = Suricata(tmp_path)
    command = bed.wrap(sensor_command(engine, OTHER_VERSION, "", "-i", "sensor0"))
    with Running(command, tmp_path, engine.ready) as running:
        attack(bed, 1)
        wait_for_alerts(engine, 1)
        assert "scapctl will not show the fallback" in running.stop()


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (
            "deb [signed-by=/k] file:/a b c\ndeb-src file:/a b c",
            "deb-src [signed-by=/k] file:/a b c",
        ),
        ("# deb file:/a b c", "# deb file:/a b c"),
        (
            "Types: deb\nURIs: file:/deb\nSigned-By: /k",
            "Types: deb-src\nURIs: file:/deb\nSigned-By: /k",
        ),
    ],
)
def test_the_source_is_sought_in_apts_own_archives_with_their_keys(given, wanted):
    code = "import rebuild, sys; print(rebuild.as_source_entries(sys.argv[1]))"
    assert run([sys.executable, "-B", "-c", code, given], SOURCES)[1].strip() == wanted


def test_both_drop_ins_differ_only_in_the_program():
    def settings(path):
        return re.findall(r"^\w.*", path.read_text(), re.MULTILINE)

    bundled = settings(ROOT / "examples/systemd/suricata-scap.conf")
    programs = ("/usr/bin/suricata-scap", "/usr/sbin/scap-plugin run")
    assert settings(SOURCES / "suricata.conf") == [line.replace(*programs) for line in bundled]


@pytest.mark.full
def test_the_ledger_does_not_vouch_for_the_time_on_stock_capture(bed, tmp_path, scapctl):
    engine = Suricata(tmp_path)
    first, second = (
        sensor_command(engine, p, "", "-i", "sensor0") for p in (PLUGIN, OTHER_VERSION)
    )
    with Running(bed.wrap(first), tmp_path, engine.ready) as running:
        running.stop()
    with Running(bed.wrap(second), tmp_path, engine.ready):
        status, answer, _ = scapctl("ledger", "--until", "now")
    assert status == 1 and "the capture did not run" in answer
