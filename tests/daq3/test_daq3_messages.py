"""The DAQ 3 module in the real libdaq, under a host that holds messages and reorders them."""

import json
import struct
from collections import defaultdict

import pytest

from scap_traces.pcap import read_pcap
from support.accounts import Accounts, payload_ranges
from support.backlog import SMALL_SPOOL, bulk, by_flow
from support.paths import PROGRAMS
from support.running import Running, run
from support.sending import play, pour
from support.skips import need_daq3
from support.traffic import KIB, MIB, download, interleave, saved

WHITELIST, BLACKLIST, IGNORE = 3, 4, 5


class Client(Accounts):
    """tests/daq3_client.c, with a statistics file and a ledger."""

    def __init__(self, build, directory):
        super().__init__(directory)
        self.directory, self.saved = directory, directory / "delivered.pcap"
        shipped = need_daq3()
        modules = shipped if build == "plain" else PROGRAMS / build / "daq3"
        self.program = [PROGRAMS / build / "daq3_client", modules]

    def command(self, mode, name, *settings):
        return [*self.program, mode, name, self.saved, *self.options, *settings]

    def read(self, frames, *settings):
        path = frames if not isinstance(frames, list) else saved(self.directory / "in.pcap", frames)
        status, output = run(self.command("read-file", path, *settings), self.directory)
        assert status == 0, output
        return daq_stats(output)[0]

    def listen(self, bed, *settings):
        command = self.command("passive", bed.sensor_interface, *settings)
        return Running(bed.wrap(command), self.directory, "started")

    def finalized(self):
        return [frame for _, frame in read_pcap(self.saved)]

    def received(self):
        """For each thread, the frames in the order in which it got them."""
        threads = defaultdict(list)
        for time, frame in sorted(read_pcap(self.saved)):
            threads[round(time % 1 * 1e6)].append(frame)
        return list(threads.values())


def daq_stats(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


@pytest.fixture(params=["plain", "sanitized", pytest.param("threads", marks=pytest.mark.full)])
def client(request, tmp_path):
    return Client(request.param, tmp_path)


@pytest.mark.parametrize("memory", ["2M", "64M"])
def test_held_messages_stay_whole_and_come_back_in_any_order(client, memory):
    frames = bulk(6 * MIB, flows=20)
    daq = client.read(frames, "+hold=256", f"memory={memory}")
    assert client.received() == [frames] and client.finalized() != frames
    assert daq["analyzed"] == client.stats()["delivered"] == len(frames)
    assert daq["timeouts"] == 0  # each would move Snort's clock


def test_an_empty_pool_does_not_end_the_capture(client):
    frames = download(1, 100 * KIB)
    client.read(frames, "+pool=4", "+hold=64")
    assert client.received() == [frames]


def test_held_merged_segments_are_counted_as_the_wires_packets(client):
    frames = bulk(2 * MIB)
    daq = client.read(frames, "+hold=32", "deliver=streams")
    assert daq["analyzed"] == client.stats()["delivered"] == len(frames)
    assert client.stats()["delivered_by"]["merged"] > 0


def test_each_held_frame_of_another_link_type_has_its_own_header(client, tmp_path):
    frames = bulk(200 * KIB)
    path = saved(tmp_path / "sll.pcap", [bytes(14) + frame[12:] for frame in frames])
    data = path.read_bytes()
    path.write_bytes(data[:20] + struct.pack("<I", 113) + data[24:])
    client.read(path, "+hold=50")
    assert client.received() == [[bytes(12) + frame[12:] for frame in frames]]


@pytest.mark.parametrize(
    ("verdict", "mode", "honoured"),
    [
        (WHITELIST, "yes", True),
        (WHITELIST, "no", False),
        (IGNORE, "yes", False),
        (IGNORE, "all", True),
        (BLACKLIST, "all", True),
        (99, "all", False),
    ],
)
def test_a_verdict_acts_on_the_very_next_packet(client, verdict, mode, honoured):
    frames = download(1, 200 * KIB, b"VERDICT")
    client.read(frames, f"+verdict={verdict}", f"bypass={mode}")
    assert client.finalized() == (frames[:4] + frames[-3:-1] if honoured else frames)
    assert len(client.ledger()) == honoured


def test_a_late_verdict_acts_on_its_own_flow_alone(client):
    judged, others = download(1, 4 * MIB, b"VERDICT"), bulk(MIB)
    daq = client.read(interleave([judged, others]), "+hold=100", f"+verdict={WHITELIST}")
    (record,) = client.ledger()
    assert record["src_port"] == 20001 and set(others) <= set(client.finalized())
    assert payload_ranges(record)["to_client", "bypass"][1] == 4 * MIB
    assert daq["filtered"] == client.stats()["bypassed"] > len(judged) / 2


def test_messages_in_hand_at_the_stop_are_not_called_inspected(client):
    client.read(download(1, 20 * KIB), "+hold=100", "+abandon=10")
    stats = client.stats()
    assert stats["delivered"] == 0 and stats["shed_by"]["stopped"] == stats["seen"] >= 10
    assert client.ledger()


def test_instances_divide_the_flows_and_the_counters(client, bed):
    frames = interleave(download(number, 10 * KIB) for number in range(200))
    with client.listen(bed, "+threads=3", "+hold=20", "balance=flows") as running:
        play(bed, frames, mbps=50)
        client.wait_for_packets(len(frames))
        daqs = daq_stats(running.stop())
    shares = [by_flow(part) for part in client.received()]
    assert len(shares) == 3 and sum(map(len, shares)) == 200
    assert {key: flow for share in shares for key, flow in share.items()} == by_flow(frames)
    assert sum(daq["analyzed"] for daq in daqs) == len(frames)
    assert all(daq["timeouts"] for daq in daqs)


def test_under_overload_each_instance_has_its_own_drops(client, bed):
    frames = bulk(12 * MIB)
    settings = ["+threads=2", "+hold=256", "+abandon=100", "memory=6M", "balance=flows"]
    with client.listen(bed, *settings, SMALL_SPOOL) as running:
        pour(bed, frames, running.process.pid)
        client.wait_for(lambda stats: stats["seen"] == len(frames))
        running.stop()
    stats = client.stats()
    assert stats["shed"] + stats["lost"] + stats["delivered"] == len(frames) and client.ledger()
