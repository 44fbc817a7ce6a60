"""What a process can read in its mapping, and how new rules change that."""

from kmod_links import wait_for_taps
from library_traffic import tcp

from scap_traces.sessions import TO_SERVER
from support.sending import play
from support.traffic import interleave, tagged


def upload(number, port, text, *tags):
    session = tcp(number, port)
    session.send(TO_SERVER, text * 300)
    session.close()
    return [tagged(frame, *tags) for frame in session.frames]


def test_a_fresh_mapping_is_all_zero(probes, kind):
    probe = probes.start()
    for _ in range(3):
        mapping = probe.set_up(kind, "map").mapping()
        assert mapping.count(0) == len(mapping) > 0
        probe.do("fill", "unmap", "close")


def test_rejected_packets_leave_no_trace(guest_bed, probes, kind):
    # Tagged frames pass through a buffer that all instances share.
    ours = upload(1, 25, b"for us ") + upload(2, 25, b"tagged ", (0x8100, 5))
    theirs = upload(3, 80, b"private") + upload(4, 80, b"private", (0x8100, 5))
    probe = probes.start(guest_bed).set_up(kind, "map", "rules 25", "start")
    neighbour = probes.start(guest_bed).set_up(kind, "map", "start")
    wait_for_taps(guest_bed, 2)
    play(guest_bed, [*interleave([theirs, ours]), theirs[0]])
    probe.wait_for_ignored(len(theirs) + 1)
    probe.do("stop")
    mapping = probe.mapping()
    assert b"for us " * 100 in mapping and b"tagged " * 100 in mapping
    their_addresses = [bytes([198, 18, 0, number]) for number in (3, 4)]
    assert not any(trace in mapping for trace in [b"priv", *their_addresses])
    assert b"private" * 100 in neighbour.mapping()


def test_new_rules_take_effect_while_it_runs(guest_bed, probes, kind):
    early = upload(1, 25, b"early mail"), upload(2, 80, b"early page")
    late = upload(3, 80, b"later page"), upload(4, 25, b"later mail")
    probe = probes.start(guest_bed).set_up(kind, "map", "rules 25", "start")
    play(guest_bed, early[0] + early[1])
    probe.wait_for_ignored(len(early[1]))
    probe.do("rules 80 500")
    play(guest_bed, late[0] + late[1])
    probe.wait_for_ignored(len(early[1] + late[1]))
    probe.do("stop")
    mapping = probe.mapping()
    assert b"early mail" * 100 in mapping and b"later page" * 50 in mapping
    assert b"early page" not in mapping and b"later mail" not in mapping
    # For packets, cutoffs come through the table instead.
    assert (mapping.count(b"later page") < 250) == (kind == "streams")
