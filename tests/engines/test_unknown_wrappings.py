"""A wrapping that the engine opens, but the feed does not, costs no attack under a backlog."""

import pytest

from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.backlog import bulk, pile_up
from support.engines import MARKER_RULE, Snort
from support.paths import STAGE
from support.running import worker_held
from support.traffic import KIB, interleave
from support.wrappings import (
    BOTH,
    FIRST_PORT,
    SNORT,
    Wrapping,
    before_ip,
    gre,
    gtp,
    open_session,
    plain,
    wrapped,
)

RULES = MARKER_RULE + "\n" + MARKER_RULE.replace("MARKER", "ENCORE").replace("sid:1", "sid:2")
# More labels than the feed's decoder follows, so these frames have neither a flow nor hosts.
DEEP_MPLS = before_ip("8847" + "00064040" * 29 + "00064140")
UNKNOWN = [
    Wrapping("no-flow", BOTH, DEEP_MPLS),
    Wrapping("no-flow-up", BOTH, DEEP_MPLS, plain),
    Wrapping("no-flow-down", BOTH, plain, DEEP_MPLS),
    # With tunnel-tracking, the feed keys by what the engines ignore.
    Wrapping("key-each-way", BOTH, gre(1), gre(2)),
]
# The pcap shim knows only GTP's usual ports.
UNKNOWN_TUNNELS = [
    Wrapping("two-one-way-tunnels", (SNORT,), gtp(2205, 1), gtp(2206, 2)),
    Wrapping("tunnel-up", (SNORT,), gtp(2207, 1), plain),
    Wrapping("tunnel-down", (SNORT,), plain, gtp(2208, 2)),
]
BACKLOGS = pytest.mark.parametrize("memory, step", [("32M", 1), ("4M", 2)], ids=["memory", "disk"])
COPIES, DOWNLOADS = 4, 8


class SnortOnShim(Snort):
    def command(self, source, *arguments, options=()):
        shim = [f"LD_PRELOAD={STAGE}/lib/libstreamcap-pcap.so"]
        shim.append("SCAP_OPTIONS=" + ",".join([*self.options, *options]))
        return ["env", *shim, *self.base_command(), "--daq", "pcap", "-i", source, *arguments]


def conversation(number, wrapping):
    """One attack is in the request, and one at the end of a long reply. Both need reassembly."""
    session = open_session(number, wrapping)
    session.send(TO_SERVER, b"a MARKER", split_at=[5])
    session.send(TO_CLIENT, b"." * 120 * session.segment_size)
    session.send(TO_CLIENT, b"ENCORE".center(400, b"."), split_at=[200])
    session.close()
    return wrapped(session, wrapping)


def missed_under_backlog(bed, engine, wrappings, options, step):
    wrappings = wrappings * COPIES
    frames = bulk(4096 * KIB, flows=DOWNLOADS)
    frames += interleave(conversation(n, each) for n, each in enumerate(wrappings))
    with engine.listen(bed, options=["threads=1", *options]) as running:
        engine.wait_for(lambda stats: stats["running"])
        with worker_held(running.process.pid):
            assert pile_up(bed, engine, frames, running.process.pid)["step"] >= step
        assert engine.wait_for_packets(len(frames))["delivered"] == len(frames)
        running.stop()
    alerts = {(max(a.flow.src_port, a.flow.dst_port), a.sid) for a in engine.alert_list()}
    return {
        wrapping.name
        for number, wrapping in enumerate(wrappings)
        if not alerts >= {(FIRST_PORT + number, 1), (FIRST_PORT + number, 2)}
    }


@BACKLOGS
def test_a_connection_with_no_flow_or_two(bed, engine_class, tmp_path, memory, step):
    engine = engine_class(tmp_path, RULES)
    options = [f"memory={memory}", "tunnel-tracking=yes"]
    assert not missed_under_backlog(bed, engine, UNKNOWN, options, step)
    # Otherwise the feed has come to know a wrapping, and the test needs another.
    assert engine.stats()["flows"] == DOWNLOADS + COPIES * (0 + 1 + 1 + 2)


@BACKLOGS
def test_a_connection_in_one_way_tunnels(bed, tmp_path, memory, step):
    engine = SnortOnShim(tmp_path, RULES)
    settings = "portvar GTP_PORTS [2205:2208]\nconfig enable_gtp\n"
    engine.config.write_text(settings + engine.config.read_text())
    assert not missed_under_backlog(bed, engine, UNKNOWN_TUNNELS, [f"memory={memory}"], step)
    assert engine.stats()["flows"] == DOWNLOADS + 4 + COPIES * 2
