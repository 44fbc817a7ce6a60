"""A full archive stays in its size, and gives up the least valuable packets first."""

import re
import subprocess
from random import Random

import pytest

from scap_eval.experiments.suite.scapctl import directory_size, watching_size
from scap_traces.packets import UDP, Endpoint, ip_frame, udp_datagram
from scap_traces.protocols.tls import records
from scap_traces.sessions import TO_CLIENT, TO_SERVER
from support.archive import START, export, exported, imported, is_subsequence, listed
from support.backlog import by_flow
from support.engines import Suricata
from support.traffic import KIB, MIB, connect, download, interleave, saved, with_payload

SIZE = 8 * MIB
DAY = 86_400


def downloads(count, size=100 * KIB, first=0, at_once=4):
    flows = [download(first + number, size) for number in range(count)]
    return [f for at in range(0, count, at_once) for f in interleave(flows[at : at + at_once])]


@pytest.fixture(scope="module")
def wire():
    return downloads(240)


def aged(scapctl, archive, frames, *options, **pace):
    """The size must hold at every moment."""
    with watching_size(archive) as sizes:
        imported(scapctl, archive, frames, "--size", SIZE, *options, **pace)
    assert SIZE / 2 < directory_size(archive) <= max(sizes) + MIB and max(sizes) <= SIZE
    return exported(scapctl, archive)


def kept_of_each(kept, frames):
    ours = by_flow(kept)
    return [(ours[key], whole) for key, whole in by_flow(frames).items()]


def test_every_flow_keeps_its_head_and_less_with_age(scapctl, archive, wire):
    kept = aged(scapctl, archive, wire)
    assert is_subsequence(kept, wire) and kept[-500:] == wire[-500:]
    lengths = []
    for ours, whole in kept_of_each(kept, wire):
        assert ours[:5] == whole[:5]
        lengths.append(len(with_payload(ours)))
    thirds = [sum(lengths[at : at + 80]) for at in (0, 80, 160)]
    assert thirds == sorted(set(thirds))


@pytest.mark.parametrize("days", [100, pytest.param(10_000, marks=pytest.mark.full)])
def test_the_first_day_is_still_there_after_the_last(shipped, archive, wire, days):
    kept = aged(shipped, archive, wire, jump=(len(wire) // 60, days * DAY / 59))
    found = listed(shipped, archive)
    assert kept[0] == wire[0] and found[-1]["end"] - found[0]["start"] > (days - 1) * DAY
    assert not listed(shipped, archive, "gap")


def test_the_list_has_a_row_for_each_doubling_of_the_age(scapctl, shipped, archive, wire):
    kept = aged(shipped, archive, wire)
    _, *rows, newest, total = scapctl("archive", "list", archive).out.splitlines()
    assert 2 <= len(rows) <= 5 < len(listed(shipped, archive)) and newest.endswith("everything")
    cutoffs = [int(re.search(r"first (\d+) bytes", row)[1]) for row in rows]
    assert cutoffs[0] < cutoffs[-1]
    assert sum(int(row.split()[2]) for row in [*rows, newest]) == int(total.split()[2]) == len(kept)


def test_an_export_says_what_ageing_has_removed(shipped, archive, wire):
    kept = aged(shipped, archive, wire)
    assert sum(one["removed_packets"] for one in listed(shipped, archive)) == len(wire) - len(kept)
    result, frames = export(shipped, archive, "--host", "198.18.0.100")
    gone = len(download(100, 100 * KIB)) - len(frames)
    assert gone and f"removed {gone} packets" in result.err.splitlines()[1]
    assert re.search(r"keeps each flow's first \d+ bytes", result.err)
    path = archive.with_suffix(".pcapng")
    comments = subprocess.check_output(["tshark", "-r", path, "-Tfields", "-eframe.comment"])
    assert sum(map(int, re.findall(rb"removed (\d+) packets", comments))) == gone
    assert b"ageing has removed" in subprocess.check_output(["capinfos", "-k", path])
    newest, _ = export(shipped, archive, "--from", listed(shipped, archive)[-1]["end"])
    assert "removed" not in newest.err


def test_the_comments_add_up_to_all_that_is_gone_or_the_export_says_so(shipped, tmp_path, wire):
    aged(shipped, tmp_path / "cutoff", wire)
    result, frames = export(shipped, tmp_path / "cutoff")
    assert f"removed {len(wire) - len(frames)} packets" in result.err.splitlines()[1]
    aged(shipped, tmp_path / "packets", wire, "--ageing", "packets")
    assert "removed at least " in export(shipped, tmp_path / "packets")[0].err


def test_a_long_flow_has_one_head_and_not_one_in_each_segment(shipped, archive, wire):
    long = download(999, 6 * MIB)
    aged(shipped, archive, long + wire)
    kept = exported(shipped, archive, "--port", "20999")
    assert with_payload(kept) == with_payload(long)[: len(with_payload(kept))]
    assert 0 < len(with_payload(kept)) < 50


def test_whole_flows_are_kept_or_not(shipped, archive):
    frames = downloads(900, 20 * KIB, at_once=1)
    pairs = kept_of_each(aged(shipped, archive, frames, "--ageing", "flows"), frames)[:600]
    whole, gone = sum(ours == all_ for ours, all_ in pairs), sum(not ours for ours, _ in pairs)
    # A flow that two segments of different levels share may be in only one.
    assert whole > 20 and gone > 200 and whole + gone > 0.85 * len(pairs)


def test_a_sample_of_packets_is_from_all_through_the_flows(shipped, archive, wire):
    pairs = kept_of_each(aged(shipped, archive, wire, "--ageing", "packets"), wire)[:120]
    places = [whole.index(frame) / len(whole) for ours, whole in pairs for frame in ours]
    assert 0.45 < sum(places) / len(places) < 0.55 and all(ours != whole for ours, whole in pairs)


@pytest.mark.parametrize("strategy", ["cutoff", "flows", "packets"])
def test_ciphertext_goes_before_any_clear_text(shipped, archive, strategy):
    rng, frames, clear = Random(1), [], []
    for number in range(0, 160, 2):
        secret = connect(number, 8000)
        secret.send(TO_CLIENT, records(rng, 100 * KIB))
        clear.append(download(number + 1, 20 * KIB))
        frames += interleave([secret.frames, clear[-1]])
    kept = set(aged(shipped, archive, frames, "--ageing", strategy))
    assert len(kept) < 0.8 * len(frames)
    assert kept.issuperset(frame for flow in clear for frame in flow)


def datagram(rng):
    ends = [
        Endpoint.parse(
            f"2001:db8::{rng.getrandbits(16):x}:{rng.getrandbits(16):x}", rng.getrandbits(16)
        )
        for _ in "ab"
    ]
    return ip_frame(ends[0].address, ends[1].address, UDP, udp_datagram(*ends, b""))


def test_a_flood_of_flows_cannot_take_the_index_past_the_size(shipped, archive):
    rng = Random(2)
    frames = [datagram(rng) for _ in range(50_000)]
    with watching_size(archive) as sizes:
        imported(shipped, archive, frames, "--size", SIZE)
    assert SIZE / 2 < max(sizes) <= SIZE
    port = int.from_bytes(frames[-1][54:56])
    assert frames[-1] in exported(shipped, archive, "--port", port)


def test_a_smaller_size_ages_what_is_there_and_no_size_does_not(shipped, archive, wire):
    imported(shipped, archive, wire)
    imported(shipped, archive, wire[:1], "--ageing", "cutoff", start=1_800_000_000)
    assert len(exported(shipped, archive)) == len(wire) + 1
    imported(shipped, archive, wire[:1], "--size", SIZE, start=1_900_000_000)
    assert directory_size(archive) <= SIZE
    assert all(
        ours[:5] == whole[:5] for ours, whole in kept_of_each(exported(shipped, archive), wire)
    )


@pytest.mark.full
def test_a_larger_size_keeps_as_much_of_new_traffic_as_if_it_had_always_had_it(shipped, tmp_path):
    kept, size = [], 4 * SIZE
    for first_size in (SIZE, size):
        archive = tmp_path / str(first_size)
        imported(shipped, archive, downloads(1200), "--size", first_size)
        imported(shipped, archive, downloads(400, first=2000), "--size", size, start=START + 100)
        kept.append(len(exported(shipped, archive, "--port", "22000-22050")))
    # Each archive draws its own lots, so two of one size differ by a tenth too.
    assert kept[0] >= 0.75 * kept[1]


def alerting(number, size):
    session = connect(number)
    session.send(TO_SERVER, b"MARKER")
    session.send(TO_CLIENT, b"." * size)
    session.close()
    return session.frames


def through_suricata(tmp_path, archive, frames, *options):
    options = [f"archive-dir={archive}", f"archive-size={SIZE}", *options]
    Suricata(tmp_path).read(saved(tmp_path / "wire.pcap", frames), options=options)


def test_a_flow_that_has_alerted_stays_whole(shipped, archive, tmp_path, wire):
    through_suricata(tmp_path, archive, alerting(999, 300 * KIB) + wire)
    assert exported(shipped, archive, "--port", "20999") == alerting(999, 300 * KIB)
    assert len(exported(shipped, archive, "--port", "20000")) < 40


def test_flows_that_have_alerted_take_no_more_than_their_share(shipped, archive, tmp_path, wire):
    loud = [frame for number in range(500, 560) for frame in alerting(number, 200 * KIB)]
    through_suricata(tmp_path, archive, wire[:5000] + loud + wire[5000:])
    assert SIZE / 16 < sum(one["alerted_bytes"] for one in listed(shipped, archive)) <= SIZE / 8
    assert all(
        ours[:5] == whole[:5] for ours, whole in kept_of_each(exported(shipped, archive), wire)
    )


def test_an_archive_of_many_flows_can_be_made_far_smaller(shipped, archive):
    """The index of one old segment would not fit in the new size."""
    rng = Random(3)
    frames = [datagram(rng) for _ in range(70_000)]
    imported(shipped, archive, frames, "--size", "8G")
    imported(shipped, archive, download(1, KIB), "--size", SIZE, start=START + 100)
    assert directory_size(archive) <= SIZE
    assert exported(shipped, archive, "--host", "198.18.0.1") == download(1, KIB)


def test_small_flows_stay_while_long_ones_have_more_to_give(shipped, archive):
    rng, frames, small = Random(4), [], []
    for number in range(30):
        small.append([datagram(rng) for _ in range(300)])
        frames += download(number, 700 * KIB) + small[-1]
    assert set(aged(shipped, archive, frames)).issuperset(f for part in small for f in part)
