"""Several captures on one interface, and clients that do not keep up."""

from daq.conftest import Client
from library_api import Error, Status, call, on, parameters
from library_traffic import exchange, noise, tcp

from scap_traces.sessions import TO_CLIENT
from support.sending import play
from support.traffic import KIB, MIB, interleave, saved, with_payload


def test_each_has_its_own_filter_and_cutoff(guest_bed, sensors, tmp_path):
    mail, web = (exchange(n, down=200 * KIB, port=port) for n, port in enumerate([25, 80], 1))
    frames = interleave([mail.frames, web.frames])
    short_mail = sensors.streams(call("filter", "port 25"), call("cutoff", 3000))
    long_web = sensors.streams(call("filter", "port 80"), call("cutoff", 50000))
    cutter = sensors.packets("+filter=port 80", "cutoff=4K", "deliver=packets")
    everything = sensors.both()
    play(guest_bed, frames[:40])
    cutter.wait_for_packets(40)
    play(guest_bed, frames[40:])
    for sensor, session, cutoff in ((short_mail, mail, 3000), (long_web, web, 50000)):
        capture = sensor.expect(session.frames, len(frames) - len(session.frames))
        assert capture.server.data == session.stream(TO_CLIENT)[:cutoff]
    assert cutter.wait_for_packets(len(frames))["kernel_dropped"] >= len(web.frames) - 30
    reader = Client("plain", tmp_path)
    reader.read(saved(tmp_path / "web.pcap", web.frames), "cutoff=4K", "deliver=packets")
    assert with_payload(cutter.stop()) == with_payload(reader.delivered())
    for sensor in everything:
        sensor.expect(frames)


def test_stalled_and_killed_neighbours_cost_the_others_nothing(guest_bed, sensors):
    stalled = [sensors.streams(memory=4 * MIB), sensors.packets(memory=4 * MIB)]
    doomed, steady = sensors.both(), sensors.both(memory=48 * MIB)
    frames = interleave(exchange(number, down=MIB).frames for number in range(1, 5))
    with stalled[0].frozen(), stalled[1].frozen():
        play(guest_bed, frames[:2000])
        for sensor in doomed:
            sensor.kill()
        play(guest_bed, frames[2000:])
        for sensor in steady:
            sensor.expect(frames)
    stalled[0].wait_for_packets(len(frames))
    stats = stalled[0].stop().stats
    assert stats.pkts == len(frames) and stats.pkts_dropped + stats.pkts_lost > 0
    stats = stalled[1].wait_for_packets(len(frames))
    assert stats["seen"] == len(frames) and stats["lost"] > 0


def test_a_flood_of_connections_costs_packets_but_no_creation_or_termination(guest_bed, sensors):
    sessions = [tcp(number) for number in range(1, 3001)]
    for session in sessions:
        session.reset()
    frames = [frame for session in sessions for frame in session.frames]
    sensor = sensors.streams(memory=4 * MIB)
    with sensor.frozen():
        play(guest_bed, frames)
    sensor.wait_for_packets(len(frames))
    # Data is rightly dropped until the client has worked off the flood's terminations. The few
    # connections that lost their RST stay.
    sensor.wait_until(lambda stats: stats.connections_active < 10)
    sensor.wait_for("termination", sensor.stats().streams - 20)
    later = exchange(5000)
    play(guest_bed, later.frames)
    sensor.wait_for_packets(len(frames) + len(later.frames))
    # This checks that every stream that the kernel counted has both of its events.
    capture = sensor.stop()
    assert capture.stats.pkts == len(frames) + len(later.frames)
    assert capture.stats.pkts_lost > 0 and len(capture.streams) > 2048
    stream = capture.stream(dst_port=later.client.port)
    assert (stream.data, stream.end.status) == (later.stream(TO_CLIENT), Status.FIN)


def test_chunks_that_overflow_the_event_ring_are_flagged_and_counted(guest_bed, sensors):
    session = exchange(down=100 * KIB, close=False)
    flood = len(session.frames)
    session.send(TO_CLIENT, noise(800, 7))
    session.close()
    stall = on("data", call("stall"))
    sensor = sensors.streams(parameters(chunk_size=8), stall, memory=4 * MIB)
    play(guest_bed, session.frames[:flood])
    sensor.wait_until(lambda stats: stats.pkts > 20)
    sensor.release()
    sensor.wait_for_packets(flood)
    sensor.wait_for("data", sensor.stats().bytes_captured // 8 - 2)
    play(guest_bed, session.frames[flood:])
    sensor.wait_for_packets(len(session.frames))
    capture = sensor.stop()
    stream, sent = capture.server, session.stream(TO_CLIENT)
    delivered = sum(len(run) for _, run in stream.runs)
    assert all(run == sent[offset : offset + len(run)] for offset, run in stream.runs)
    assert stream.runs[-1][1].endswith(noise(800, 7))
    assert stream.end.error & Error.DROPPED
    assert any(chunk.error & Error.DROPPED and chunk.error & Error.GAP for chunk in stream.chunks)
    assert (stream.end.bytes, stream.end.bytes_dropped) == (len(sent), len(sent) - delivered)
