"""scapctl spool list and export, on files from an independent writer."""

import fcntl
import hashlib
import lzma
import os
import pty
import random
import resource
import struct
import subprocess
from pathlib import Path

import pytest
from spool_writer import BLOCK_SIZE, PAGE, RAW_IP, block, header, numbered, read_back, write_spool

from scap_traces.pcap import read_pcap
from support.paths import PROGRAMS, STAGE
from support.running import run
from support.skips import need_daq
from support.traffic import KIB, MIB, download, interleave

PLAIN = STAGE / "bin/scapctl"
PACKETS = numbered(interleave(download(n, 9 * KIB + n) for n in range(12)))


@pytest.fixture(params=[PLAIN, PROGRAMS / "sanitized/scapctl"], ids=["plain", "sanitized"])
def program(request):
    return request.param


@pytest.fixture
def spool(program, tmp_path):
    def command(*arguments):
        status, output = run([program, "spool", *arguments], tmp_path)
        assert "Sanitizer" not in output and "runtime error" not in output
        return status, output

    return command


@pytest.fixture
def good(tmp_path):
    return write_spool(tmp_path / "eth0.spool", [block(PACKETS)])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pcapng"


def exported(path):
    """Yields (time, frame, wire length) for each packet of a pcapng file."""
    data, at = path.read_bytes(), 0
    while at < len(data):
        kind, size = struct.unpack_from("=II", data, at)
        assert size % 4 == 0 and data[at + size - 4 : at + size] == data[at + 4 : at + 8]
        if kind == 6:
            high, low, captured, wire = struct.unpack_from("=4I", data, at + 12)
            yield high << 32 | low, data[at + 28 : at + 28 + captured], wire
        at += size


def holds(path, packets):
    return list(exported(path)) == [packet[1:] for packet in packets]


def tshark(path, *fields):
    command = ["tshark", "-n", "-r", path, "-T", "fields", *(f"-e{field}" for field in fields)]
    lines = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    return [tuple(line.split("\t")) for line in lines]


def test_export_restores_the_order_of_arrival(spool, tmp_path, out):
    chance = random.Random(1)
    groups = [PACKETS[:60:2], PACKETS[1:60:2], PACKETS[60:61], PACKETS[61::3]]
    groups += [PACKETS[62::3], PACKETS[63::3]]
    blocks = [block(chance.sample(group, len(group))) for group in groups]
    blocks += [read_back(block(PACKETS)), b""]
    chance.shuffle(blocks)
    status, output = spool("export", write_spool(tmp_path / "a.spool", blocks), "-o", out)
    assert (status, output) == (0, f"scapctl: exported {len(PACKETS)} packets to {out}\n")
    assert holds(out, PACKETS)
    assert out.stat().st_mode & 0o777 == 0o600


def test_wireshark_reads_names_link_types_and_nanoseconds(spool, tmp_path, out):
    first, second = numbered(download(1, 10)[:2])
    cut = first._replace(frame=first.frame[:41])
    bare = second._replace(frame=second.frame[14:], wire_len=second.wire_len - 14)
    write_spool(tmp_path / "a.spool", [block([cut])], interface=b"sixteen-letters!")
    write_spool(tmp_path / "b.spool", [block([bare])], interface=b"tun0", datalink=RAW_IP)
    (tmp_path / "notes.txt").write_text("not a spool")
    assert spool("export", "-o", out, tmp_path)[0] == 0
    fields = ["frame.interface_name", "frame.time_epoch", "frame.cap_len", "frame.len", "ip.src"]
    assert tshark(out, *fields) == [
        ("sixteen-letters!", "1700000000.001000003", "41", str(cut.wire_len), "198.18.0.1"),
        ("tun0", "1700000000.002000006", str(bare.wire_len), str(bare.wire_len), "198.19.0.1"),
    ]
    summary = subprocess.check_output(["capinfos", out], text=True)
    assert "pcapng" in summary and "Raw IP" in summary and "nanoseconds" in summary


def test_a_feed_reads_the_export(spool, good, tmp_path, out):
    later = numbered(download(50, 2000), first=1000)
    other = write_spool(tmp_path / "eth1.spool", [block(later)], interface=b"eth1")
    assert spool("export", good, other, "-o", out)[0] == 0
    client = [PROGRAMS / "plain/daq_client", need_daq(), "read-file", out, "read.pcap"]
    status, output = run(client, tmp_path)
    assert status == 0, output
    frames = [frame for _, frame in read_pcap(tmp_path / "read.pcap")]
    assert frames == [packet.frame for packet in PACKETS + later]


def test_standard_output_gets_the_same_bytes(program, spool, good, out):
    piped = subprocess.run([program, "spool", "export", good, "-o", "-"], capture_output=True)
    assert piped.returncode == spool("export", good, "-o", out)[0] == 0
    assert piped.stdout == out.read_bytes()


def test_a_terminal_gets_no_packets(program, good):
    ours, theirs = pty.openpty()
    command = [program, "spool", "export", good, "-o", "-"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 1 and b"to a terminal" in done.stderr


def test_memory_is_bounded_when_every_block_overlaps(program, tmp_path, out):
    """More records overlap than the export sorts at a time, and each number comes twice."""
    count, each = 400, 3000
    blocks = (
        block([(n // 2, n // 2, n.to_bytes(8), 8) for n in range(first, count * each, count)])
        for first in range(count)
    )
    path = write_spool(tmp_path / "big.spool", blocks)
    limit = 64 * MIB
    assert path.stat().st_size > 1.5 * limit

    def restrict():
        if program == PLAIN:  # the sanitizer maps terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    status, output = run(
        [program, "spool", "export", path, "-o", out], tmp_path, preexec_fn=restrict
    )
    assert status == 0, output
    assert [int.from_bytes(frame) for _, frame, _ in exported(out)] == list(range(count * each))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda packets: flipped(block(packets), 3000),
        lambda packets: flipped(block(packets), 8),
        lambda packets: flipped(block(packets), 15),
        lambda packets: flipped(block(packets), 30),
        lambda packets: block(packets, lowest=packets[5].number),
    ],
    ids=["frame", "magic", "length", "range", "sealed with a wrong range"],
)
def test_a_damaged_block_costs_only_its_own_packets(spool, tmp_path, out, damage):
    blocks = [block(PACKETS[::3]), damage(PACKETS[1::3]), block(PACKETS[2::3])]
    status, output = spool("export", write_spool(tmp_path / "a.spool", blocks), "-o", out)
    assert status == 1 and output.count("skipping") == 1
    assert f"a.spool: skipping the block at byte {PAGE + BLOCK_SIZE}: it is damaged" in output
    assert holds(out, sorted(PACKETS[::3] + PACKETS[2::3]))


@pytest.mark.parametrize("left", [20, 5000])
def test_a_crash_in_mid_write_costs_only_the_last_block(spool, tmp_path, out, left):
    path = write_spool(tmp_path / "a.spool", [block(PACKETS[:50]), block(PACKETS[50:])])
    os.truncate(path, PAGE + BLOCK_SIZE + left)
    status, output = spool("export", path, "-o", out)
    assert status == 1 and "cut off" in output
    assert holds(out, PACKETS[:50])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (header(version=2), "has spool format 2, from a later release"),
        (flipped(header(), 33), "has a damaged header"),
        (header(block_size=0), "has a damaged header"),
        (header()[:20], "has a damaged header"),
        (b"some text\n", "is not a spool file"),
    ],
    ids=["later", "checksum", "block size", "short", "text"],
)
def test_an_unusable_file_is_named_and_the_others_are_exported(spool, good, out, content, message):
    bad = good.with_name("bad.spool")
    bad.write_bytes(content)
    status, output = spool("list", bad, good)
    assert status == 1 and f"{bad} {message}" in output and str(good) in output
    status, output = spool("export", bad, "-o", out)
    assert status == 1 and f"{bad} {message}" in output and not out.exists()
    assert spool("export", bad, good, "-o", out)[0] == 1
    assert holds(out, PACKETS)


def test_missing_and_special_files_are_named(spool, tmp_path, out):
    assert spool("list", tmp_path) == (0, f"scapctl: {tmp_path} has no *.spool files\n")
    os.mkfifo(tmp_path / "pipe.spool")
    status, output = spool("export", tmp_path, "absent", "-o", out)
    assert status == 1 and not out.exists()
    assert "pipe.spool is not a spool file" in output and "cannot open absent" in output


def test_an_empty_file_is_an_error_only_alone(spool, good, out):
    empty = good.with_name("calm.spool")
    empty.touch()
    status, output = spool("export", empty, "-o", out)
    assert status == 1 and "calm.spool is empty" in output and not out.exists()
    assert spool("export", empty, good, "-o", out)[0] == 0
    assert holds(out, PACKETS)


def test_list_shows_each_file_of_a_directory(spool, tmp_path):
    late = [packet._replace(time_ns=packet.time_ns + 61 * 10**9) for packet in PACKETS[:5]]
    blocks = [block(late), read_back(block(PACKETS)), block(PACKETS[5:12])]
    write_spool(tmp_path / "eth0.1700000100.left.spool", blocks)
    (tmp_path / "eth0.spool").touch()
    status, output = spool("list", ".")
    assert status == 0
    assert [" ".join(line.split()) for line in output.splitlines()] == [
        "STATE INTERFACE PACKETS FIRST LAST FILE",
        "left eth0 12 2023-11-14T22:13:20Z 2023-11-14T22:14:21Z ./eth0.1700000100.left.spool",
        "empty - 0 - - ./eth0.spool",
    ]


def test_a_spool_in_use_is_listed_but_not_exported(spool, good, out):
    with good.open() as sensor:
        fcntl.flock(sensor, fcntl.LOCK_EX)
        status, output = spool("list", good)
        assert status == 0 and output.splitlines()[1].startswith("in use")
        status, output = spool("export", good, "-o", out)
    assert status == 1 and "in use by a running sensor" in output and not out.exists()


def test_names_stay_text(spool, tmp_path, out):
    name = "a\x1b[31m\n\u009b.spool"
    write_spool(tmp_path / name, [flipped(block(PACKETS), 99)], interface=b"\x1b[2J\x9b\n")
    listed, complaint = spool("list", ".")[1], spool("export", ".", "-o", out)[1]
    assert "?[2J??" in listed
    for output in (listed, complaint):
        assert "a?[31m???.spool" in output and output.count("\n") == 2
        assert output.replace("\n", "").isprintable()


def test_no_spool_is_overwritten(program, spool, good, tmp_path):
    other = write_spool(tmp_path / "other", [block(PACKETS)])
    (tmp_path / "hard").hardlink_to(good)
    (tmp_path / "soft").symlink_to(good)
    before = good.read_bytes()
    for target in (good, "hard", "soft", other):
        status, output = spool("export", tmp_path, "-o", target)
        assert status == 1 and "not overwriting" in output
    with good.open("ab") as appended:
        done = subprocess.run([program, "spool", "export", good, "-o", "-"], stdout=appended)
    assert done.returncode == 1
    assert good.read_bytes() == other.read_bytes() == before


def test_an_older_export_is_replaced_and_made_private(spool, good, out):
    out.write_bytes(bytes(MIB))
    out.chmod(0o644)
    assert spool("export", good, "-o", out)[0] == 0
    assert holds(out, PACKETS) and out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("target", "reason"), [("/dev/full", "No space left"), ("absent/out", "No such file")]
)
def test_a_failed_write_is_reported_once(spool, good, target, reason):
    status, output = spool("export", good, good, "-o", target)
    assert status == 1 and output.count("\n") == 1
    assert f"cannot write {target}: {reason}" in output


@pytest.mark.parametrize(
    "words", ["", "list", "export a", "export -o b", "export a -o", "list a -o b", "show a"]
)
def test_misuse_prints_the_usage(spool, words):
    status, output = spool(*words.split())
    assert status == 2 and output.startswith("scapctl: ") and "\nusage:" in output


def test_version_1_stays_readable(spool, tmp_path, out):
    """Never write this file again: it stands for the spools that are on users' disks."""
    path = tmp_path / "old.spool"
    path.write_bytes(lzma.decompress(Path(__file__).with_name("version-1.spool.xz").read_bytes()))
    assert spool("export", path, "-o", out)[0] == 0
    times, frames, _ = zip(*exported(out), strict=True)
    assert times == tuple(1_700_000_000 * 10**9 + n * 1_000_003 for n in range(1, 17))
    assert (
        hashlib.sha256(b"".join(frames)).hexdigest().startswith("b530d441a932432fcf889e7ea2e37c10")
    )
