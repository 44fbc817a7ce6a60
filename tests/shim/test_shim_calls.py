"""Each libpcap call that the shim replaces, from a small C client."""

import os
import signal
import time

import pytest
from shim_runner import Client, by_flow, pcap_stats

from scap_traces.sessions import TO_SERVER
from support.backlog import SMALL_SPOOL
from support.sending import play
from support.traffic import KIB, MIB, connect, download, interleave, tagged
from support.wrappings import Wrapping, conversation, gre, plain

WEB, MAIL = download(1, 20 * KIB, port=80), download(2, 20 * KIB, port=25)
BOTH = interleave([WEB, MAIL])
SWITCH = download(3, 10, b"SWITCH", port=80)[3:4]
BYPASSED = "left to libpcap"


@pytest.fixture(params=["plain", "sanitized"])
def client(request, tmp_path):
    return Client(tmp_path, request.param)


@pytest.fixture
def stock(tmp_path):
    return Client(tmp_path / "stock", "stock")


@pytest.mark.parametrize(
    "words",
    [
        "read=loop",
        "read=loop count=7 create",
        "read=dispatch",
        "read=dispatch count=3 timeout=20",
        "read=next timeout=20",
        "read=next_ex create",
        "read=dispatch poll nonblock",
        "read=next_ex poll nonblock",
        "read=next poll",
    ],
)
def test_every_way_to_read_gets_the_wire(bed, client, words):
    with client.listen(bed, *words.split()) as program:
        for round_ in (1, 2):
            play(bed, BOTH)
            client.wait_for_saved(round_ * len(BOTH))
        counts = pcap_stats(program.stop())
    assert client.frames() == 2 * BOTH
    assert counts["received"] == client.stats()["delivered"] == 2 * len(BOTH)
    assert counts["dropped"] == 0 and client.ledger() == []


@pytest.mark.parametrize("words", ["snaplen=100", "create nano snaplen=61", "create"])
def test_headers_are_those_of_libpcap(bed, client, stock, words):
    frames = BOTH + [tagged(frame, (0x8100, 5)) for frame in WEB]
    arguments = [*words.split(), "timeout=20"]
    with client.listen(bed, *arguments), stock.listen(bed, *arguments):
        play(bed, frames)
        client.wait_for_saved(len(frames))
        stock.wait_for_saved(len(frames))
    assert client.saved.read_bytes()[:24] == stock.saved.read_bytes()[:24]
    per_second = 10**9 if "nano" in words else 10**6
    for ours, theirs in zip(client.records(), stock.records(), strict=True):
        assert ours[2:] == theirs[2:] and ours[1] < per_second
        assert abs(ours[0] - theirs[0] + (ours[1] - theirs[1]) / per_second) < 0.1


@pytest.mark.parametrize("words", ["read=dispatch timeout=20", "read=next_ex nonblock"])
def test_an_idle_read_returns(bed, client, words):
    with client.listen(bed, "trace", *words.split()) as program:
        program.wait_for_output("returned 0")
        assert pcap_stats(program.stop())["received"] == 0


def test_an_idle_descriptor_is_not_readable(bed, client):
    with client.listen(bed, "read=dispatch", "poll", "nonblock") as program:
        play(bed, WEB[:1])
        client.wait_for_packets(1)
        time.sleep(0.5)
        assert pcap_stats(program.stop())["reads"] <= 4


def test_a_break_comes_after_the_count_and_loses_nothing(bed, client):
    frames = SWITCH + WEB
    with client.listen(bed, "read=dispatch", "then-break", "trace") as program:
        play(bed, frames)
        client.wait_for_saved(len(frames))
        assert "switched\nreturned 1\nreturned -2\n" in program.stop()
    assert client.frames() == frames


@pytest.mark.parametrize("words", ["", "promisc", "create", "create promisc"])
def test_promiscuity_is_the_programs_choice(bed, client, words):
    with client.listen(bed, *words.split()):
        link = bed.run("ip", "-d", "link", "show", bed.sensor_interface)
    assert ("promiscuity 0" in link) == ("promisc" not in words)


@pytest.mark.parametrize(
    ("expression", "flows"), [("port 25", [0, 2, 3]), ("vlan 5 and port 25", [2]), ("", range(5))]
)
def test_a_filter_passes_what_it_does_in_libpcap(bed, client, stock, expression, flows):
    sent = [MAIL, WEB]
    sent += [[tagged(f, (0x8100, n)) for f in flow] for flow, n in ((MAIL, 5), (MAIL, 6), (WEB, 5))]
    wanted = [frame for n in flows for frame in sent[n]]
    words = [f"filter={expression}", "timeout=20"]
    with client.listen(bed, *words) as program, stock.listen(bed, *words):
        play(bed, [frame for flow in sent for frame in flow])
        stats = client.wait_for_packets(sum(map(len, sent)))
        stock.wait_for_saved(len(wanted))
        output = program.stop()
    assert client.frames() == stock.frames() == wanted
    assert pcap_stats(output)["received"] == stats["seen"] - stats["filtered"] == len(wanted)


def test_a_new_filter_applies_to_the_backlog_and_to_what_follows(bed, client):
    words = ["filter=port 80", "then-filter=port 25", "hold=callback"]
    with client.listen(bed, *words) as program:
        play(bed, SWITCH + WEB)
        client.wait_for(lambda stats: stats["seen"] == 1 + len(WEB))
        program.send(signal.SIGUSR1)
        program.wait_for_output("switched")
        play(bed, BOTH)
        stats = client.wait_for_packets(1 + len(WEB) + len(BOTH))
        output = program.stop()
    assert client.frames() == SWITCH + MAIL
    assert (stats["filtered"], pcap_stats(output)["received"]) == (len(WEB), 1 + len(MAIL))


def test_packets_before_the_first_read_are_kept(bed, client):
    with client.listen(bed, "hold=start") as program:
        play(bed, BOTH)
        program.send(signal.SIGUSR1)
        client.wait_for_saved(len(BOTH))
        program.stop()
    assert client.frames() == BOTH


def test_a_program_that_never_reads_is_accounted_for(bed, client):
    with client.listen(bed, "hold=start") as program:
        play(bed, BOTH)
        assert f"left {len(BOTH)} waiting packets unread" in program.stop()
    assert client.stats()["shed_by"]["stopped"] == len(BOTH) and len(client.ledger()) == 2


def test_a_child_pages_as_nobody_after_its_parent_has_closed(bed, client, open_dir):
    client = Client(open_dir, client.build)
    frames = download(1, 8 * MIB)
    with client.listen(bed, "fork=early", "hold=callback", options=["memory=8M"]) as program:
        program.wait_for_output("the parent has closed")
        child = int(program.output().partition("closed, leaving ")[2].split()[0])
        assert (client.spool / "sensor0.spool").exists()
        client.wait_for(lambda stats: stats["running"])
        play(bed, frames)
        assert client.wait_for(lambda stats: stats["seen"] == len(frames))["paged"] > 0
        os.kill(child, signal.SIGUSR1)
        stats = client.wait_for_packets(len(frames))
        output = program.stop()
    assert stats["delivered"] == len(frames), f"{stats} {output}"
    assert client.frames() == frames and client.ledger() == []


def test_a_fork_after_the_first_read_leaves_the_capture_to_the_parent(bed, client):
    with client.listen(bed, "fork=late", "read=dispatch", "timeout=20") as program:
        assert "child: -1 scap: the capture was read before the fork" in program.output()
        play(bed, BOTH)
        assert client.wait_for_packets(len(BOTH))["running"]
        program.stop()
    assert client.frames() == BOTH


@pytest.mark.parametrize("end", ["return", "handler", "thread"])
def test_an_exit_without_pcap_close_completes_the_accounts(bed, client, end):
    with client.listen(bed, f"end={end}", "hold=callback") as program:
        play(bed, BOTH)
        client.wait_for_saved(1)
        client.wait_for(lambda stats: stats["seen"] == len(BOTH))
        program.stop()
    stats = client.stats()
    assert not stats["running"] and stats["queued"] == 0
    assert stats["delivered"] + stats["shed_by"]["stopped"] == len(BOTH)
    assert bool(client.ledger()) == bool(stats["shed"])
    assert end == "thread" or stats["delivered"] == 1


def test_a_signal_handler_may_ask_for_statistics(bed, client):
    frames = download(1, 8 * MIB)
    with client.listen(bed, "alarms") as program:
        play(bed, frames)
        client.wait_for_packets(len(frames))
        assert pcap_stats(program.stop())["received"] == len(frames)


def test_shedding_counts_as_dropped(bed, client):
    frames = download(1, 8 * MIB)
    with client.listen(bed, "hold=callback", options=["memory=4M", SMALL_SPOOL]) as program:
        play(bed, frames, mbps=50)
        client.wait_for(lambda stats: stats["seen"] == len(frames))
        program.send(signal.SIGUSR1)
        stats = client.wait_for_packets(len(frames))
        counts = pcap_stats(program.stop())
    assert stats["shed"] > 0 and counts["received"] == len(frames)
    assert counts["dropped"] == len(frames) - len(client.frames())
    assert set(client.frames()) <= set(frames)


def test_what_passes_a_cutoff_is_not_rewritten(bed, client):
    with client.listen(bed, options=["cutoff=4K"]) as program:
        play(bed, WEB)
        stats = client.wait_for_packets(len(WEB))
        program.stop()
    assert stats["filtered"] > 0 and stats["delivered"] == stats["delivered_by"]["original"]
    assert set(client.frames()) < set(WEB) and WEB[-2] in client.frames()


def test_a_connection_with_one_direction_in_a_tunnel_is_one_flow(bed, client):
    frames = conversation(0, Wrapping("", (), gre(1), plain), reply=KIB)
    with client.listen(bed) as program:
        play(bed, frames)
        assert client.wait_for_packets(len(frames))["flows"] == 1
        program.stop()


def test_a_slow_flow_waits_and_is_named(bed, client):
    slow = connect(1)
    for _ in range(20):
        slow.send(TO_SERVER, b"SLOW")
    quick = [download(n, 500) for n in range(2, 102)]
    frames = connect(0).frames[:1] + slow.frames + interleave(quick)
    with client.listen(bed, "hold=callback", options=["watchdog=yes"]) as program:
        play(bed, frames[:1])
        client.wait_for(lambda stats: stats["seen"])
        play(bed, frames[1:])
        client.wait_for(lambda stats: stats["seen"] == len(frames) and stats["step"])
        program.send(signal.SIGUSR1)
        stats = client.wait_for_packets(len(frames))
        program.stop()
    saved = client.frames()
    assert stats["deferred"] > 0 and by_flow(saved) == by_flow(frames)
    assert saved[-1] == slow.frames[-1]
    assert {r["src_port"] for r in client.ledger() if "src_port" in r} == {20001}


def test_grouped_delivery_sorts_by_service_and_flow(bed, client):
    flows = [download(n, 40 * KIB, port=port) for n, port in enumerate([443, 25, 80, 25, 443])]
    frames = interleave(flows)
    options = ["deliver=grouped", f"batch-size={len(frames)}", "batch-timeout=4s", "head=1M"]
    with client.listen(bed, options=options) as program:
        play(bed, frames)
        client.wait_for_packets(len(frames))
        program.stop()
    assert client.frames() == [frame for n in (1, 3, 2, 0, 4) for frame in flows[n]]


@pytest.mark.parametrize("way", ["read=loop", "read=dispatch poll nonblock", "read=next_ex"])
@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("then-inbound", "pcap_setdirection"),
        ("then-inject", "packet injection"),
        ("then-filter=port 25 or inbound", "a filter that only the kernel can run"),
    ],
)
def test_libpcap_takes_over_after_the_backlog(bed, client, way, word, reason):
    with client.listen(bed, word, "hold=callback", "timeout=20", *way.split()) as program:
        play(bed, SWITCH + WEB)
        client.wait_for(lambda stats: stats["seen"] == 1 + len(WEB))
        program.send(signal.SIGUSR1)
        program.wait_for_output("switched")
        play(bed, MAIL)
        client.wait_for_saved(1 + len(BOTH))
        output = program.stop()
    assert output.count(BYPASSED) == 1 and f"because of {reason}" in output
    assert client.frames() == SWITCH + WEB + MAIL
    assert pcap_stats(output)["received"] == 1 + len(BOTH)
    assert client.stats()["delivered"] == 1 + len(WEB) and client.ledger() == []


@pytest.mark.parametrize(
    ("device", "words"), [("any", []), (None, ["create", "protocol=2048"])], ids=["any", "protocol"]
)
def test_what_the_feed_cannot_serve_is_left_to_libpcap(bed, client, device, words):
    with client.listen(bed, "timeout=20", *words, device=device) as program:
        play(bed, WEB)
        client.wait_for_saved(len(WEB))
        assert program.stop().count(BYPASSED) == 1
    assert not client.stats_file.exists() and not client.spool.exists()


@pytest.mark.parametrize("words", [[], ["create"]], ids=["open_live", "activate"])
@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("colour=red", 'unknown option "colour"'),
        ("memory=lots", "option memory"),
        ("deliver=auto", "option deliver"),
        ("deliver=streams", "option deliver"),
        ("engine-timeout=30s", "option engine-timeout"),
        ("threads=2", "option threads"),
        ("interface=replay0", "option interface"),
        ("bpf-filter=tcp", "option bpf-filter"),
        ("priority=1:port x y", "bad priority expression"),
    ],
)
def test_a_bad_option_fails_the_open(bed, client, words, option, named):
    status, output = client.attempt(bed, *words, options=[option])
    assert status == 1 and named in output.partition("error: ")[2] and "Sanitizer" not in output


def test_a_missing_device_gets_the_error_of_libpcap(bed, client, stock):
    status, output = client.attempt(bed, device="absent0")
    assert status == 1 and (status, output) == stock.attempt(bed, device="absent0")
