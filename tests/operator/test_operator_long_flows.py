"""One download of more than 4 GiB, which wraps its sequence numbers. It is never stored."""

import fcntl
import json
import signal
import struct
import subprocess
from itertools import chain
from pathlib import Path

from operator_sensor import inspect

from scap_eval.rig.namespace import replay_socket
from scap_traces.pcap import START_TIME, PcapWriter
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.accounts import PATIENCE
from support.paths import STAGE
from support.traffic import MIB, connect

SEGMENT = 65_000
SEGMENTS = 2**32 // SEGMENT + 100
SEQ_AT, ACK_AT, CHECKSUM_AT, PAYLOAD_AT = 38, 42, 50, 54
WINDOW = (
    7 * MIB
)  # so that the ACKs which pass a cut fit into the ring of a sensor that stands still
ZEROS = bytes(SEGMENT)


def advanced(headers, at, amount):
    """Moves a sequence or ACK number on, and keeps the checksum right."""
    headers = bytearray(headers)
    (old,) = struct.unpack_from("!I", headers, at)
    (check,) = struct.unpack_from("!H", headers, CHECKSUM_AT)
    new = (old + amount) % 2**32
    struct.pack_into("!I", headers, at, new)
    struct.pack_into("!H", headers, CHECKSUM_AT, (check + old - new) % 0xFFFF)
    return headers


class Download:
    """Its start and end are lists of frames. Each side sends a marker at the end."""

    def __init__(self):
        session = connect(1, timestamps=False, window=WINDOW)
        session.send(TO_SERVER, b"first request")
        session.segment(TO_CLIENT, payload=ZEROS)
        session.segment(TO_SERVER)
        self._data, self._ack = session.frames[-2][:PAYLOAD_AT], session.frames[-1]
        self.start = session.frames.copy()
        session.sent[TO_CLIENT] += SEGMENTS * SEGMENT
        session.send(TO_CLIENT, b"MARKER")
        for half in (b"MAR", b"KER"):
            session.segment(TO_SERVER, payload=half)
        session.close()
        self.end = session.frames[len(self.start) :]
        self.size = session.sent[TO_CLIENT]
        self.packets = len(session.frames) + 2 * SEGMENTS

    def middle(self, numbers=range(SEGMENTS)):
        """Each frame in two parts, which spares copying its payload."""
        for number in numbers:
            yield advanced(self._data, SEQ_AT, (number + 1) * SEGMENT), ZEROS
            yield advanced(self._ack, ACK_AT, (number + 1) * SEGMENT), b""

    def pipe_into(self, command, directory):
        """Returns what the command printed."""
        log = directory / "output.log"
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.PIPE, stdout=output, cwd=directory
            ) as process,
        ):
            try:
                fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, MIB)
                writer = PcapWriter(process.stdin)
                for frame in chain(self.start, map(b"".join, self.middle()), self.end):
                    writer.write(START_TIME * 1_000_000, frame)
                process.stdin.close()
                assert process.wait(PATIENCE) == 0
            finally:
                process.kill()
        return log.read_text()


def check_account(engine, download):
    """The client's marker is found only if the engine's window has followed all that was cut."""
    (record,) = engine.losses()
    (cut,) = (part for part in record["ranges"] if part["direction"] == "to_client")
    assert set(engine.alerts()) == {(1, 20001)}
    assert engine.stats()["seen"] == download.packets
    assert cut["from"] <= SEGMENT and cut["to"] == download.size
    # A segment passes every 256 MiB, or every 512 MiB from the kernel, and a few at each end.
    assert 9 * SEGMENT <= download.size - cut["bytes"] <= 20 * SEGMENT


def test_a_cut_flow_in_a_piped_capture_keeps_its_offsets(engine_class, tmp_path):
    engine, download = engine_class(tmp_path), Download()
    download.pipe_into(engine.command(Path("-"), options=["cutoff=16K"]), tmp_path)
    check_account(engine, download)


def test_a_flow_that_the_kernel_cuts_keeps_its_offsets(engine_class, bed, tmp_path):
    """The sensor stands still meanwhile, so it learns of all 4 GiB at once."""
    engine, download = engine_class(tmp_path), Download()
    for end in (bed.replay_interface, bed.sensor_interface):
        bed.run("ip", "link", "set", end, "mtu", "65535")
    # What passes meanwhile takes a block every 10 ms, so the flow needs the largest ring.
    options = ["cutoff=16K", "threads=1", "memory=256M"]
    with engine.listen(bed, options=options) as running, replay_socket(bed) as link:

        def send(frames, total):
            for parts in frames:
                link.sendmsg(parts)
            running.send(signal.SIGCONT)
            return engine.wait_for_packets(total)

        engine.wait_for(lambda stats: stats["running"])
        first = [*([frame] for frame in download.start), *download.middle(range(20))]
        send(first, len(first))
        running.suspend()
        stats = send(download.middle(range(20, SEGMENTS)), download.packets - len(download.end))
        inspect(bed, engine, download.end)
        running.stop()
    assert stats["kernel_dropped"] >= 2 * (SEGMENTS - 30) - download.size / (WINDOW / 4)
    check_account(engine, download)


def test_an_application_reassembles_all_of_it(tmp_path):
    download = Download()
    (tmp_path / "patterns").write_text('marker "MARKER" to_client\n')
    printed = download.pipe_into([STAGE / "bin/scap-match", "-p", "patterns", "-"], tmp_path)
    assert json.loads(printed)["to"] == download.size
