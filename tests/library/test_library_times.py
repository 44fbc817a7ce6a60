"""Time stamps that stray and step, in this process and in the module."""

from library_api import Status, parameters
from library_traffic import client_port, tcp, ticks, timed

from scap_traces.sessions import TO_SERVER
from support.odd_times import CONNECTIONS, DAY, browsing, mishaps, saved_with_times, shifted


def read(dump, packets, *calls):
    return dump.run(f"file:{saved_with_times(dump.directory / 'input.pcap', packets)}", *calls)


def test_strays_and_a_step_back_split_no_connection(dump):
    capture = read(dump, shifted(mishaps()["everywhere"], -3600, 103))
    assert [stream.end.status for stream in capture.streams] == [Status.FIN] * 2 * CONNECTIONS


def test_timeouts_go_on_after_a_step_back(dump):
    packets = shifted(browsing(1, close=False), DAY)
    packets += browsing(101) + shifted(browsing(201, close=False), 100)
    ends = [stream.end.status for stream in read(dump, packets).select(direction=TO_SERVER)]
    expected = (Status.TIMEOUT, Status.FIN, Status.STOPPED)
    assert ends == [status for status in expected for _ in range(CONNECTIONS)]


def test_so_do_flushes(dump):
    session = tcp(1)
    session.send(TO_SERVER, b"before")
    before = len(session.frames)
    session.pause(8)
    session.send(TO_SERVER, b"after")
    packets = timed(session)
    packets = shifted(packets[:before], DAY) + ticks(7, 0.5) + packets[before:]
    capture = read(dump, packets, parameters(flush_timeout=1000))
    assert capture.stream(src_port=client_port(1)).sizes == [6, 5]
