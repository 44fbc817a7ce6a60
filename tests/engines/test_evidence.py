"""With deliver=auto, no merged segment reaches an engine that may log it as a packet."""

import pytest

from support.backlog import bulk
from support.engines import MARKER_RULE, Snort, Suricata
from support.evidence import PCAP_LOG
from support.running import worker_held
from support.sending import Link
from support.stalls import fall_behind
from support.traffic import MIB

TAG_RULE = 'alert tcp any any -> any any (msg:"t"; content:"TAG"; tag:session,5,packets; sid:2;)'


def eve(kind):
    return "{eve-log: {enabled: yes, filename: eve.json, types: [" + kind + "]}}"


def merged_in_a_backlog(link, first=0):
    """Returns how many packets have been merged so far."""
    frames = bulk(MIB, flows=2, first=first)
    link.engine.wait_for(lambda stats: stats["running"] and not stats["step"])
    with worker_held(link.pid):
        fall_behind(link.bed, link.engine, frames[:100], link.pid, link.sent)
        link.sent += 100
        link.send(frames[100:])
    return link.drain()["delivered_by"]["merged"]


@pytest.mark.parametrize(
    ("output", "merges"),
    [
        (PCAP_LOG, False),
        (eve("{alert: {packet: yes}}"), False),
        pytest.param(PCAP_LOG.replace("yes", "no"), True, marks=pytest.mark.full),
        pytest.param(eve("{alert: {tagged-packets: no}}"), True, marks=pytest.mark.full),
        pytest.param(eve("{anomaly: {packethdr: yes}}"), False, marks=pytest.mark.full),
        pytest.param("{alert-debug: {enabled: yes}}", False, marks=pytest.mark.full),
    ],
)
def test_suricatas_outputs_decide(bed, tmp_path, output, merges):
    engine = Suricata(tmp_path, f"{MARKER_RULE}\n{TAG_RULE}")
    engine.use_outputs(output)
    with engine.listen(bed, options=["threads=1"]) as running:
        assert bool(merged_in_a_backlog(Link(bed, engine, running))) == merges


def test_as_shipped_it_merges_until_a_reload_brings_a_rule_that_tags_packets(bed, tmp_path):
    engine = Suricata(tmp_path)
    with engine.listen(bed, options=["threads=1"]) as running:
        link = Link(bed, engine, running)
        merged = merged_in_a_backlog(link)
        engine.rules.write_text(TAG_RULE + "\n")
        running.send(engine.reload_signal)
        running.wait_for_output(engine.reloaded)
        assert merged_in_a_backlog(link, first=10) == merged > 0


@pytest.mark.usefixtures("snort")
def test_snort_gets_none(bed, tmp_path):
    engine = Snort(tmp_path)
    with engine.listen(bed) as running:
        assert merged_in_a_backlog(Link(bed, engine, running)) == 0
