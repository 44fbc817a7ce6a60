"""What goes into an archive comes out unchanged, and each selection gives just its packets."""

import gzip
import json
import stat
import struct
import subprocess

import pytest

from scap_traces.packets import Endpoint, ip_frame
from scap_traces.pcap import read_pcap
from scap_traces.sessions import TO_CLIENT, TO_SERVER, TcpSession, UdpSession
from support.archive import START, export, exported, imported, listed, segments, timed
from support.scapctl import HOSTILE, MISUSE, PLAIN, Scapctl
from support.traffic import KIB, connect, download, in_vxlan, interleave, tagged

ARP = b"\xff" * 12 + b"\x08\x06" + bytes(46)


def talk(session_class, client, server, **sending):
    session = session_class(Endpoint.parse(*client), Endpoint.parse(*server))
    if session_class is TcpSession:
        session.handshake()
    for direction in (TO_SERVER, TO_CLIENT) * 3:
        session.send(direction, b"." * 900, **sending)
    return session.frames


def icmp(kind, back=False):
    hosts = [Endpoint.parse(host, 0).address for host in ("198.18.9.5", "198.19.9.5")]
    return ip_frame(*hosts[:: -1 if back else 1], 1, bytes([kind]) + bytes(27))


FLOWS = {
    "long": download(1, 900 * KIB),
    "other port": download(1, KIB, port=7001),
    "six": talk(TcpSession, ("2001:db8::1", 4000), ("2001:db8:1::2", 443)),
    "udp": talk(UdpSession, ("198.18.9.1", 4000), ("198.19.9.1", 53)),
    "tagged": [tagged(frame, (0x8100, 5)) for frame in download(2, KIB, port=7002)],
    "tunnelled": [in_vxlan(frame, 7) for frame in download(3, KIB, port=7003)],
    "fragments": talk(TcpSession, ("198.18.9.2", 4001), ("198.19.9.2", 81), fragment_at=[400]),
    "ping": [icmp(8), icmp(0, back=True)],
    "timestamps": [icmp(13), icmp(14, back=True)],
    "arp": [ARP],
}
WIRE = [*interleave(FLOWS.values()), *interleave(download(n, 9 * KIB) for n in range(300, 400))]


def frames_of(*names):
    wanted = {frame for name in names for frame in FLOWS[name]}
    return [frame for frame in WIRE if frame in wanted]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Its segments are small, so that flows cross them."""
    directory = tmp_path_factory.mktemp("filled")
    return imported(Scapctl(PLAIN), directory / "archive", WIRE, "--size", "16M")


def tshark(path, *arguments):
    command = ["tshark", "--enable-protocol", "communityid", "-r", path, "-Tfields", *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()


def test_an_export_has_the_frames_and_times_that_were_imported(scapctl, filled):
    assert len(segments(filled)) > 10
    assert exported(scapctl, filled) == WIRE
    ours, theirs = (list(read_pcap(filled.with_suffix(end))) for end in (".pcapng", ".pcap"))
    assert [round(time, 6) for time, _ in ours] == [round(time, 6) for time, _ in theirs]
    assert sum(segment["packets"] for segment in listed(scapctl, filled)) == len(WIRE)


def test_an_id_is_found_among_more_of_two_hosts_than_the_index_lists(scapctl, archive):
    frames = [icmp(kind) for kind in range(100, 140)]
    imported(scapctl, archive, WIRE + frames + WIRE, "--size", "16M")
    assert exported(scapctl, archive, "icmp[0] = 139") == frames[-1:]
    (community_id,) = tshark(archive.with_suffix(".pcapng"), "-ecommunityid")
    assert exported(scapctl, archive, "--community-id", community_id) == frames[-1:]


def test_every_file_is_private(scapctl, filled):
    exported(scapctl, filled)
    paths = [*filled.iterdir(), filled.with_suffix(".pcapng")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    assert stat.S_IMODE(filled.stat().st_mode) == 0o700


def test_wireshark_and_tcpdump_open_a_segment_as_it_is(scapctl, filled):
    first = listed(scapctl, filled)[0]
    assert first["file"].startswith("20231114T221320Z-")
    lengths = [str(len(frame)) for frame in WIRE[: first["packets"]]]
    assert tshark(filled / first["file"], "-eframe.len") == lengths
    command = ["tcpdump", "-Z", "root", "--count", "-r", filled / first["file"]]
    assert subprocess.check_output(command).split()[0] == b"%d" % first["packets"]


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        (["--host", "198.18.0.1"], ["long", "other port"]),
        (["--host", "198.18.0.1", "--port", "7001"], ["other port"]),
        (["--host", "198.18.9.0/30"], ["udp", "fragments"]),
        (["--host", "2001:db8:1::/48", "--host", "198.19.9.1"], ["six", "udp"]),
        (["--port", "4000"], ["six", "udp"]),
        (["--port", "7002-7003"], ["tagged", "tunnelled"]),
        (["--port", "81"], ["fragments"]),
        (["--host", "198.18.0.3"], ["tunnelled"]),
        (["icmp"], ["ping", "timestamps"]),
        (["arp", "or", "ip6"], ["arp", "six"]),
        (["--host", "198.19.9.5", "icmp[0] >= 13"], ["timestamps"]),
    ],
)
def test_a_selection_gives_just_its_packets(scapctl, filled, selection, names):
    assert exported(scapctl, filled, *selection) == frames_of(*names)


@pytest.mark.parametrize("name", ["long", "six", "udp", "fragments", "ping", "timestamps"])
def test_a_community_id_gives_its_flow(scapctl, filled, tmp_path, name):
    ids = tshark(timed(tmp_path / "one.pcap", FLOWS[name][:1]), "-ecommunityid")
    assert exported(scapctl, filled, "--community-id", ids[0]) == frames_of(name)


def test_a_time_range_includes_both_of_its_ends(scapctl, filled):
    times = ["--from", f"{START}.0100", "--until", f"{START}.1200"]
    assert exported(scapctl, filled, *times) == WIRE[100:1201]


ALERT = {
    "timestamp": "2023-11-14T23:13:20.050000+0100",
    "event_type": "alert",
    "proto": "TCP",
    **{"src_ip": "198.19.0.1", "src_port": 7000, "dest_ip": "198.18.0.1", "dest_port": 20001},
    "flow": {"start": "2023-11-14T22:13:20.000000+0000"},
}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ALERT),
        "\ufeff" + json.dumps(ALERT, indent=2).replace("\n", "\r\n") + "\r\n\r\n",
        json.dumps(ALERT | {"flow": {}, "proto": "tcp", "payload": "\0"}),
    ],
)
def test_an_alert_on_standard_input_gives_its_whole_flow(scapctl, filled, text):
    assert exported(scapctl, filled, "--alert", input=text.encode()) == frames_of("long")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "is empty"),
        (b"{}", "no EVE event"),
        (json.dumps(ALERT).encode() * 2, "only one"),
        (json.dumps(ALERT).encode("utf-16"), "UTF-8"),
        (HOSTILE.encode(), "not JSON"),
    ],
)
def test_anything_else_on_standard_input_is_named(scapctl, filled, text, words):
    result, frames = export(scapctl, filled, "--alert", input=text)
    assert (result.status, frames) == (MISUSE, []) and words in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--port", "198.18.0.1"], "for --port"),
        (["--host", "80"], "for --host"),
        (["tcp port"], "BPF expression"),
        (["--from", "now", "--until", "1h ago"], "later than"),
    ],
)
def test_a_mistake_writes_nothing(scapctl, filled, arguments, words):
    result, frames = export(scapctl, filled, *arguments)
    assert (result.status, frames) == (MISUSE, []) and words in result.err


def test_an_export_destroys_nothing(scapctl, filled, tmp_path):
    before = segments(filled)[0].read_bytes()
    assert scapctl("archive", "export", filled, "-o", segments(filled)[0]).status == MISUSE
    assert segments(filled)[0].read_bytes() == before
    (kept := tmp_path / "kept").write_text("kept")
    result = scapctl("archive", "export", filled, "--host", "198.19.200.1", "-o", kept)
    assert (result.status, kept.read_text()) == (1, "kept") and "no packet" in result.err


@pytest.mark.parametrize(
    ("selection", "remark"),
    [
        (["--from", START - 60, "--until", START], "the archive begins at"),
        (["--from", START], "the archive ends at"),
        (["--source", "eth9"], "the archive has nothing of that source"),
    ],
)
def test_an_export_says_where_the_archive_falls_short(scapctl, filled, selection, remark):
    assert remark in export(scapctl, filled, *selection)[0].err


@pytest.mark.parametrize("command", ["list", "reindex"])
def test_another_directory_is_not_taken_for_an_archive(scapctl, tmp_path, command):
    result = scapctl("archive", command, tmp_path)
    assert result.status == 1 and "no segments" in result.err and not list(tmp_path.iterdir())


def test_files_come_out_in_order_of_time_whatever_their_order_and_form(scapctl, archive, tmp_path):
    early, late = download(1, 9 * KIB), download(2, 9 * KIB)
    packed = tmp_path / "late.pcap.gz"
    packed.write_bytes(gzip.compress(timed(tmp_path / "late", late, START + 5e-5).read_bytes()))
    with timed(tmp_path / "early", early).open("rb") as pipe:
        assert scapctl("archive", "import", archive, packed, "-", stdin=pipe).status == 0
    assert exported(scapctl, archive) == interleave([early, late])


def test_a_bad_file_costs_only_its_own_packets(scapctl, archive, tmp_path):
    frames = download(1, 9 * KIB)
    cut = timed(tmp_path / "cut.pcap", frames)
    cut.write_bytes(cut.read_bytes()[:-10])
    later = timed(tmp_path / "later.pcap", frames, START + 7200)
    result = scapctl("archive", "import", archive, cut, tmp_path / HOSTILE, __file__, later)
    assert result.status == 1 and "cut off" in result.err and "not a pcap" in result.err
    assert exported(scapctl, archive) == frames[:-1] + frames
    assert "did not run" in scapctl("archive", "list", archive).out


def test_each_link_type_keeps_its_own(scapctl, archive, tmp_path):
    frames = connect(1).frames
    imported(scapctl, archive, frames)
    raw = timed(tmp_path / "raw.pcap", [frame[14:] for frame in frames], START + 1)
    raw.write_bytes(raw.read_bytes()[:20] + struct.pack("<I", 101) + raw.read_bytes()[24:])
    assert scapctl("archive", "import", archive, raw).status == 0
    out = tmp_path / "both.pcapng"
    assert scapctl("archive", "export", archive, "-o", out, "dst port 7000").status == 0
    assert tshark(out, "-etcp.dstport") == ["7000"] * 4


def test_the_longest_frames_fit_the_smallest_archive(scapctl, archive):
    frames = [ARP.ljust(size, b"x") for size in (262_144, 60, 65_535, 262_143, 61)]
    assert exported(scapctl, imported(scapctl, archive, frames, "--size", "8M")) == frames


def test_a_directory_that_others_may_write_to_is_refused(scapctl, archive, tmp_path):
    archive.mkdir()
    archive.chmod(0o777)
    result = scapctl("archive", "import", archive, timed(tmp_path / "a.pcap", [ARP]))
    assert result.status == 1 and "not private" in result.err and not list(archive.iterdir())
