"""Captures whose time stamps stray, step and leap."""

from scap_traces.pcap import START_TIME, PcapWriter
from scap_traces.sessions import TO_CLIENT, TO_SERVER

from .traffic import connect, interleave

DAY = 86_400
CONNECTIONS, REQUESTS = 8, 3


def browsing(first=1, close=True):
    """Overlapping HTTP connections, with a packet each millisecond from time 0."""
    sessions = [connect(first + number, 80) for number in range(CONNECTIONS)]
    for session in sessions:
        for _ in range(REQUESTS):
            session.send(TO_SERVER, b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
            session.send(TO_CLIENT, b"HTTP/1.1 200 OK\r\nContent-Length: 3000\r\n\r\n")
            session.send(TO_CLIENT, b"." * 3000)
        if close:
            session.close()
    frames = interleave(session.frames for session in sessions)
    return [(number / 1000, frame) for number, frame in enumerate(frames)]


def shifted(packets, seconds, start=0, count=None):
    """Moves the times of count packets, or of all from start on."""
    moved = range(start, len(packets) if count is None else start + count)
    return [(time + seconds * (at in moved), frame) for at, (time, frame) in enumerate(packets)]


def mishaps():
    """Each has the same connections, none of which is ever idle."""
    packets = browsing()
    everywhere = packets
    for at in range(1, len(packets) - 1, 7):
        everywhere = shifted(everywhere, DAY if at % 2 else -DAY, at, 1)
    return {
        "one a day ahead": shifted(packets, DAY, 100, 1),
        "one a minute ahead": shifted(packets, 61, 100, 1),
        "one in 1970": shifted(packets, -START_TIME, 100, 1),
        "four in a row": shifted(packets, DAY, 100, 4),
        "next to last": shifted(packets, DAY, len(packets) - 2, 1),
        "the first": shifted(packets, DAY, 0, 1),
        "everywhere": everywhere,
        "a step back": shifted(packets, -DAY, 100),
    }


def saved_with_times(path, packets):
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for time, frame in packets:
            writer.write(round((START_TIME + time) * 1e6), frame)
    return path
