"""scapctl fleet export: merging, what is left out, and what happens when a part fails."""

import ipaddress
import json
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from fleet_rig import children_of, spread, wait_for_workers

from scap_eval.fleet.rig import AGENT_READY, wait_for_output
from scap_traces.packets import TCP, UDP, Endpoint, checksum, fragment_frames, ip_frame, tcp_segment
from scap_traces.packets import udp_datagram as datagram
from scap_traces.pcap import PcapError, read_pcap
from support.accounts import PATIENCE
from support.archive import START, segments
from support.scapctl import MISUSE, UNKNOWN
from support.traffic import MIB, download, in_vxlan, tagged

MOBILITY, HIP, SHIM6 = 135, 139, 140
SECRET = b"SECRET-PAYLOAD-" * 4
CLIENT, SERVER = Endpoint.parse("198.18.7.9", 1234), Endpoint.parse("198.19.3.5", 80)
CLIENT6, SERVER6 = Endpoint.parse("2001:db8:7::9", 1234), Endpoint.parse("2001:db8:3::5", 80)


def dissect(path, *fields):
    command = ["tshark", "-r", path, "-T", "fields", "-o", "ip.check_checksum:TRUE"]
    command += ["-o", "ip.defragment:FALSE", "-o", "ipv6.defragment:FALSE"]
    lines = subprocess.check_output([*command, *(f"-e{name}" for name in fields)], text=True)
    return [line.split("\t") for line in lines.splitlines()]


def frames_in(path):
    return [frame for _, frame in read_pcap(path)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pcapng"


def test_archives_are_merged_in_order_of_time(fleet, out):
    packets = {
        name: spread(download(number, 300_000), START + number * 0.0003)
        for number, name in enumerate("abc", 1)
    }
    files = {name: fleet.archive(name, each) for name, each in packets.items()}
    fleet.run_with(**files, plain=fleet.stats_file("plain"))
    result = fleet("export", "-o", out, "--json")
    merged = sorted((at, frame, name) for name, each in packets.items() for at, frame in each)
    assert result.status == 0 and "plain:sensor0: it has no archive" in result.err
    assert frames_in(out) == [frame for _, frame, _ in merged]
    assert dissect(out, "frame.interface_name") == [[f"{name}:sensor0"] for *_, name in merged]
    assert out.stat().st_mode & 0o777 == 0o600 and b"it has no archive" in out.read_bytes()[:200]
    assert [each["packets"] for each in result.records()] == [
        *map(len, packets.values()),
        0,
        len(merged),
    ]

    alert = {"timestamp": "2023-11-14T22:13:21.0+0000", "proto": "TCP", "src_ip": "198.18.0.3"}
    alert |= {"src_port": 20003, "dest_ip": "198.19.0.1", "dest_port": 7000}
    for selection, expected in [
        (["--host", "198.18.0.2/32,2001:db8::/32"], packets["b"]),
        (["--port", "20001", "--until", f"{START + 0.0025:.4f}"], packets["a"][:3]),
        (["--scope", "b,c", "tcp[13]", "==", "2"], [packets["b"][0], packets["c"][0]]),
        (["--alert"], packets["c"]),
    ]:
        assert fleet("export", "-o", out, *selection, input=json.dumps(alert).encode()).status == 0
        assert frames_in(out) == [frame for _, frame in expected]
    result = fleet("export", "-o", out, "--port", "1")
    assert result.status == 1 and "nothing is written" in result.err and frames_in(out)


def telling_frames():
    """Each names its hosts in a further place, or has payload where it is easy to overlook."""

    def udp(src, dst):
        return ip_frame(src.address, dst.address, UDP, datagram(src, dst, SECRET))

    add_address = struct.pack("!BBBB4s", 30, 8, 0x31, 1, CLIENT.address)
    syn = tcp_segment(CLIENT, SERVER, 5, 0, 2, SECRET, options=b"\x02\x04\x05\xb4" + add_address)
    redirect = b"\x05\x01\x00\x00" + SERVER.address + udp(SERVER, CLIENT)[14:]
    routed = (
        bytes([UDP, 2, 0, 1, 0, 0, 0, 0]) + SERVER6.address + datagram(CLIENT6, SERVER6, SECRET)
    )
    arp = (
        b"\x00\x01\x08\x00\x06\x04\x00\x01" + bytes(6) + CLIENT.address + bytes(6) + SERVER.address
    )
    frames = [
        ip_frame(CLIENT.address, SERVER.address, TCP, syn),
        tagged(udp(CLIENT, SERVER), (0x8100, 5)),
        in_vxlan(udp(CLIENT, SERVER), 9),
        udp(CLIENT6, SERVER6),
        ip_frame(CLIENT.address, SERVER.address, 1, redirect),
        ip_frame(CLIENT6.address, SERVER6.address, 43, routed),
        ip_frame(CLIENT.address, SERVER.address, 253, SECRET),
        udp(CLIENT, SERVER)[:12] + b"\x08\x06" + arp + SECRET,
    ]
    for src, dst in ((CLIENT, SERVER), (CLIENT6, SERVER6)):
        frames += fragment_frames(src.address, dst.address, UDP, datagram(src, dst, SECRET), [32])
    return frames


def test_without_payload_only_headers_are_left(fleet, out):
    frames = telling_frames()
    fleet.run_with(a=fleet.archive("a", spread(frames, START)))
    assert fleet("export", "-o", out, "--no-payload").status == 0
    kept = frames_in(out)
    assert [len(frame) for frame in kept] == [66, 46, 92, 62, 42, 86, 34, 14, 42, 34, 70, 62]
    assert b"SECRET" not in out.read_bytes()
    for frame, headers in zip(frames, kept, strict=True):
        changed = [now for now, was in zip(headers, frame, strict=False) if now != was]
        assert not any(changed) and len(changed) <= 4
    checksums = dissect(out, "tcp.checksum", "udp.checksum", "icmp.checksum")
    assert set(",".join(map(",".join, checksums)).split(",")) == {"", "0x0000"}
    assert dissect(out, "frame.len") == [[str(len(frame))] for frame in frames]


def in_checked_gre(frame):
    header, packet = b"\x80\x00\x08\x00", frame[14:]
    return ip_frame(
        CLIENT.address,
        SERVER.address,
        47,
        header + checksum(header + packet).to_bytes(2) + bytes(2) + packet,
    )


def test_without_payload_nothing_depends_on_it(fleet, out):
    """An inner checksum that is valid would make the outer ones the same for any payload."""

    def frames_with(payload):
        unchecked = datagram(CLIENT, SERVER, payload)[:6] + bytes(2) + payload
        inner = ip_frame(CLIENT.address, SERVER.address, UDP, unchecked)
        return [
            in_checked_gre(inner),
            in_vxlan(in_vxlan(in_checked_gre(inner), 8), 9),
            in_checked_gre(in_vxlan(inner, 9)),
            *(
                ip_frame(CLIENT6.address, SERVER6.address, kind, b"\x3b\x03" + payload)
                for kind in (MOBILITY, HIP, SHIM6)
            ),
        ]

    frames = frames_with(30 * b"A") + frames_with(30 * b"B")
    fleet.run_with(a=fleet.archive("a", spread(frames, START)))
    assert fleet("export", "-o", out, "--no-payload").status == 0
    kept = frames_in(out)
    assert kept[:6] == kept[6:] and [len(each) for each in kept[:6]] == [70, 170, 120, 54, 54, 54]


def test_an_anonymised_export_names_no_host_anywhere(fleet, out):
    source = "file:/cases/SECRET.pcap"
    fleet.run_with(a=fleet.archive("a", spread(telling_frames(), START), source=source))
    result = fleet("export", "-o", out, "--anonymise")
    assert result.status == 0 and "1 packets are left out" in result.err
    first = out.read_bytes()
    for trace in (b"SECRET", *(end.address for end in (CLIENT, SERVER, CLIENT6, SERVER6))):
        assert trace not in first
    rows = dissect(
        out, "ip.src", "ipv6.src", "ip.checksum.status", "udp.dstport", "tcp.options.mss_val"
    )
    assert len(rows) == 11 and len({row[0] + row[1] for row in rows}) == 2
    assert {row[2] for row in rows if row[0]} == {"1"} and rows[0][4] == "1460"
    assert [row[3] for row in rows] == ["", "80", "80", "80", "", "80", "", "80", "", "80", ""]
    assert fleet("export", "-o", out, "--anonymise").status == 0 and out.read_bytes() != first


@pytest.mark.full
def test_anonymising_keeps_ports_and_leaves_out_what_agents_say(fleet, out):
    ends = [SERVER._replace(port=port) for port in (2152, 3544, 4789, 6081)]
    frames = [
        ip_frame(CLIENT.address, end.address, UDP, datagram(CLIENT, end, SECRET)) for end in ends
    ]
    broken = fleet.stats_file("b", archive="/absent/customer")
    fleet.run_with(a=fleet.archive("a", spread([*frames, telling_frames()[7]], START)), b=broken)
    assert fleet("export", "-o", out, "--anonymise", "--scope", "a").status == 0
    assert dissect(out, "udp.dstport") == [[str(end.port)] for end in ends]
    assert fleet("export", "-o", out, "--anonymise", "--scope", "a", "arp").status == 1
    assert "customer" in fleet("export", "-o", out, "--anonymise").err
    partial = Path(f"{out}.partial").read_bytes()
    assert b"b: its packets are missing" in partial and b"customer" not in partial


@pytest.mark.full
def test_a_tunnels_first_fragment_is_anonymised_to_its_inner_packet(fleet, out):
    inner = ip_frame(CLIENT.address, SERVER.address, UDP, datagram(CLIENT, SERVER, 3 * SECRET))
    frames = fragment_frames(CLIENT.address, SERVER.address, UDP, in_vxlan(inner, 9)[34:], [128])
    fleet.run_with(a=fleet.archive("a", spread(frames, START)))
    assert fleet("export", "-o", out, "--anonymise").status == 0
    assert dissect(out, "udp.dstport") == [["80"], [""]]


def test_an_archive_that_ends_before_the_selected_time_is_named(fleet, out):
    now, frames = time.time(), download(1, 1000)
    fleet.run_with(
        recent=fleet.archive("recent", spread(frames, now - 3600)),
        stopped=fleet.archive("stopped", spread(frames, now - 86400), running=False),
    )
    result = fleet("export", "-o", out, "--from", "2h ago", "--until", f"{now - 3599.9:.3f}")
    remark = "stopped:sensor0: the archive ends at"
    assert result.status == 0 and result.err.count("the archive ends at") == 1
    assert remark in result.err and remark.encode() in out.read_bytes()


@pytest.mark.full
def test_no_archive_is_taken_twice_or_left_out_unnoticed(fleet, out):
    frames = download(1, 5000)
    file = fleet.archive("a", spread(frames, START))
    again = fleet.stats_file("again", archive=json.loads(file.read_text())["archive"])
    fleet.run_with(a=[file, again], stock=fleet.stats_file("stock", fallback="another Suricata"))
    assert fleet("export", "-o", out, "--scope", "a").status == 0 and frames_in(out) == frames
    result = fleet("export", "-o", out)
    assert result.status == UNKNOWN and "on stock capture" in result.err


def test_two_agents_with_one_name_make_no_whole_export(fleet, out):
    fleet.run_with(a=fleet.archive("a", spread(download(1, 5000), START)))
    (fleet.directory / "a.log").unlink()
    twin = fleet.spawn_agent("a", fleet.archive("twin", spread(download(2, 9000), START)))
    wait_for_output(twin, AGENT_READY)
    result = fleet("export", "-o", out)
    assert result.status == UNKNOWN and "two agents have its name" in result.err


@pytest.mark.full
def test_addresses_are_mapped_by_crypto_pan(fleet, out, tmp_path):
    """The key and the two pairs are those that Crypto-PAn's authors publish as a sample."""
    key = bytes([21, 34, 23, 141, 51, 164, 207, 128, 19, 10, 91, 22, 73, 144, 125, 16])
    key += bytes([216, 152, 143, 131, 121, 121, 101, 39, 98, 87, 76, 45, 42, 132, 34, 2])
    sample = {"128.11.68.132": "135.242.180.132", "129.118.74.4": "134.136.186.123"}
    base = int(ipaddress.ip_address("2001:db8::1"))
    sixes = [base, *(base ^ 1 << bit for bit in range(0, 96, 5))]
    sources = [ipaddress.ip_address(each).packed for each in [*sample, *sixes]]
    frames = [ip_frame(source, source, 253, b"") for source in sources]
    fleet.run_with(a=fleet.archive("a", spread(frames, START)))
    path = tmp_path / "key"
    for saved in (key, b"\xef\xbb\xbf" + key.hex().upper().encode() + b"\r\n"):
        path.write_bytes(saved)
        assert fleet("export", "-o", out, "--anonymise", "--key", path).status == 0
        mapped = ["".join(row) for row in dissect(out, "ip.src", "ipv6.src")]
        assert mapped[:2] == list(sample.values())
    numbers = [int(ipaddress.ip_address(each)) for each in mapped[2:]]
    assert numbers[0] != base
    assert [(numbers[0] ^ each).bit_length() for each in numbers] == [
        (base ^ each).bit_length() for each in sixes
    ]
    path.write_text("too short")
    result = fleet("export", "-o", out, "--anonymise", "--key", path)
    assert result.status == MISUSE and "is no key" in result.err


def assert_is_partial(result, out, frames):
    partial = Path(f"{out}.partial")
    assert result.status == UNKNOWN and "the export is not whole" in result.err
    assert not out.exists() and partial.name in result.err
    read = []
    with pytest.raises(PcapError):
        read.extend(frame for _, frame in read_pcap(partial))
    assert read == frames
    assert subprocess.run(["tshark", "-r", partial], capture_output=True).returncode


@pytest.mark.full
def test_a_sensor_that_is_away_makes_the_export_partial(fleet, out):
    frames = download(1, 5000)
    fleet.run_with(a=fleet.archive("a", spread(frames, START)), b=None)
    result = fleet("export", "-o", out)
    assert_is_partial(result, out, frames)
    assert b"b: its agent is not connected" in Path(f"{out}.partial").read_bytes()
    assert fleet("export", "-o", out, "--port", "1").status == UNKNOWN


@pytest.fixture
def large(fleet):
    """More than the window, the pipes and every buffer between the two ends hold."""
    frames = download(1, 12 * MIB)
    fleet.run_with(a=fleet.archive("a", spread(frames, START)))
    return frames


def stalled_export(fleet, *arguments):
    export = fleet.start("export", "-o", "-", *arguments)
    return export, export.stdout.read(MIB)


def finish(export, begun, out):
    """Returns the complaints, once it has checked that a failure shows in the stream too."""
    out.write_bytes(begun + export.stdout.read())
    complaints = export.stderr.read().decode()
    assert "Sanitizer" not in complaints
    if export.wait(PATIENCE):
        assert export.returncode == UNKNOWN and "the export is not whole" in complaints
        with pytest.raises(PcapError):
            frames_in(out)
    return complaints


def test_a_slow_reader_holds_the_sensor_back_and_loses_nothing(fleet, large, out):
    export, begun = stalled_export(fleet)
    # The agent goes on answering meanwhile, and that gives the worker time to run ahead.
    assert fleet("status").status == 0
    (worker,) = children_of(fleet.agents["a"])
    written = dict(map(str.split, Path(f"/proc/{worker}/io").read_text().splitlines()))["wchar:"]
    assert MIB < int(written) < 5 * MIB
    assert "exported" in finish(export, begun, out) and frames_in(out) == large
    assert "operator asks" in fleet.agents["a"].output()


def test_a_reader_that_stops_loses_its_lease(fleet, large, out):
    export, begun = stalled_export(fleet, "--lease", "2s")
    wait_for_output(fleet.agents["a"], "its lease has run out")
    wait_for_workers(fleet.agents["a"], 0)
    assert "the lease has run out" in finish(export, begun, out)


@pytest.mark.full
def test_a_reader_that_goes_away_ends_the_job(fleet, large):
    export, _ = stalled_export(fleet)
    export.stdout.close()
    assert export.wait(PATIENCE) == 1 and b"Broken pipe" in export.stderr.read()
    wait_for_workers(fleet.agents["a"], 0)


def test_a_broker_that_restarts_in_mid_export(fleet, large, out):
    export, begun = stalled_export(fleet)
    fleet.broker.close()
    fleet.start_broker()
    wait_for_output(fleet.agents["a"], AGENT_READY, 2)
    assert children_of(fleet.agents["a"]) == []
    assert "lost the connection to the broker" in finish(export, begun, out)
    assert fleet("export", "-o", out).status == 0 and frames_in(out) == large


def test_an_agent_that_is_killed_in_mid_export(fleet, large, out):
    export, begun = stalled_export(fleet)
    fleet.agents["a"].send(signal.SIGKILL)
    assert "a:sensor0: its agent has gone" in finish(export, begun, out)


@pytest.mark.full
def test_a_damaged_archive_makes_the_export_partial(fleet, large, out):
    with segments(fleet.directory / "a/archive")[0].open("r+b") as segment:
        segment.seek(2 * MIB)
        segment.write(bytes(100 * [0xFF]))
    result = fleet("export", "-o", out)
    assert result.status == UNKNOWN and "is damaged" in result.err and not out.exists()


@pytest.mark.full
def test_a_full_disk_is_a_failure(fleet, large):
    result = fleet("export", "-o", "/dev/full")
    assert result.status == 1 and "No space left" in result.err
