"""The class attacks of the sensor mix, as the stock engines see them."""

import json
import re
from collections import Counter

import pytest

from scap_traces.classes.catalogue import CLASSES, DECOY
from scap_traces.generate import generate
from scap_traces.pcap import read_pcap, write_pcap
from support.engines import Suricata
from support.paths import ROOT, SHARED
from support.running import run
from support.skips import NO_OUTSIDE_DATA

ATTACKS = 12
NOT_IN_SNORT = {"dns-dataset", "sni-dataset", "ja3", "ja4", "quic"}
SESSIONS = SHARED / "traffic/sessions.pcap.gz"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    out = tmp_path_factory.mktemp("sensor")
    generate(out, seed=7, size=12 << 20, mix="sensor", attacks=0, class_attacks=ATTACKS)
    return out


def rules_of(engine_class):
    return (ROOT / f"rules/{engine_class.name}-classes.rules").read_text()


def read_stock(engine, path):
    source = ["--runmode", "single"] if isinstance(engine, Suricata) else ["--daq", "pcap"]
    status, output = run([*engine.base_command(), *source, "-r", path], engine.directory)
    assert status == 0, output
    return engine.alert_list()


def finds(alert, label):
    ends = {(alert.flow.src_ip, alert.flow.src_port), (alert.flow.dst_ip, alert.flow.dst_port)}
    if label.get("match") == "source":
        return alert.sid == label["sid"] and alert.flow.src_ip == label["src_ip"]
    labelled = {(label["src_ip"], label["src_port"]), (label["dst_ip"], label["dst_port"])}
    return alert.sid == label["sid"] and ends == labelled


def with_class_rules(engine_class, directory):
    engine = engine_class(directory, rules_of(engine_class))
    if engine_class is Suricata:
        # In place, which is how the rules find their datasets.
        engine.rules = ROOT / "rules/suricata-classes.rules"
    return engine


def test_every_label_with_a_rule_is_found_and_nothing_else(engine_class, trace, tmp_path):
    alerts = read_stock(with_class_rules(engine_class, tmp_path), trace / "trace.pcap")
    labels = [json.loads(line) for line in (trace / "labels.jsonl").read_text().splitlines()]
    found = Counter(label["class"] for label in labels if any(finds(a, label) for a in alerts))
    expected = set(CLASSES) - {DECOY} - (set() if engine_class is Suricata else NOT_IN_SNORT)
    assert found == dict.fromkeys(expected, ATTACKS)
    assert [alert for alert in alerts if not any(finds(alert, label) for label in labels)] == []


def test_each_decoy_alerts_without_its_excuse(engine_class, trace, tmp_path):
    rules = [line for line in rules_of(engine_class).splitlines() if "scap_class decoy" in line]
    engine = engine_class(tmp_path, re.sub("inert-excuse", "inert-absent", "\n".join(rules)))
    flows = {(alert.sid, alert.flow) for alert in read_stock(engine, trace / "trace.pcap")}
    assert Counter(sid for sid, _ in flows) == {kind.sid: ATTACKS // 2 for kind in CLASSES[DECOY]}


def test_losing_an_excuse_raises_a_false_alert(engine_class, trace, tmp_path):
    frames = (frame for _, frame in read_pcap(trace / "trace.pcap"))
    write_pcap(tmp_path / "lossy.pcap", (f for f in frames if b"inert-excuse" not in f))
    alerts = read_stock(with_class_rules(engine_class, tmp_path), tmp_path / "lossy.pcap")
    assert {alert.sid for alert in alerts} & {kind.sid for kind in CLASSES[DECOY]}


def test_the_background_fills_the_logs_and_is_valid(tmp_path):
    generate(tmp_path, seed=7, size=30 << 20, mix="sensor", attacks=0, class_attacks=0)
    engine = with_class_rules(Suricata, tmp_path)
    assert read_stock(engine, tmp_path / "trace.pcap") == []
    assert any(event["quic"].get("sni") for event in engine.events("quic"))
    assert any(event["smb"].get("filename") for event in engine.events("smb"))
    assert engine.events("anomaly") == []


@pytest.mark.skipif(not SESSIONS.exists(), reason=NO_OUTSIDE_DATA)
def test_woven_sessions_give_the_logs_of_their_capture(tmp_path):
    """Two whole copies and a little more, in protocols that the background does not speak."""

    def logs(name, path):
        engine = Suricata(tmp_path / name)
        read_stock(engine, path)
        return {kind: len(engine.events(kind)) for kind in ("ftp", "krb5", "nfs", "snmp", "ssh")}

    frames = [frame for _, frame in read_pcap(SESSIONS)]
    write_pcap(tmp_path / "plain.pcap", frames)
    size = int(2.02 * (tmp_path / "plain.pcap").stat().st_size / 0.9)
    generate(tmp_path, seed=7, size=size, attacks=0, weave=[SESSIONS], weave_share=0.9)
    once, woven = logs("once", tmp_path / "plain.pcap"), logs("woven", tmp_path / "trace.pcap")
    assert all(0 < 2 * once[kind] <= woven[kind] <= 3 * once[kind] for kind in once), (once, woven)
