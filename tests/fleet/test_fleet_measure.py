"""scapctl fleet measure, on archives of the past. test_fleet_live.py has the present."""

import json
import signal
import time

import pytest
from fleet_rig import spread, wait_for_workers

from scap_eval.fleet.rig import wait_for_output
from scap_traces.packets import UDP, Endpoint, fragment_frames, ip_frame, udp_datagram
from support.accounts import PATIENCE
from support.scapctl import MISUSE, UNKNOWN
from support.traffic import tagged

SERVER = Endpoint.parse("198.19.0.1", 53)


def datagram(number, payload=b"", server=SERVER):
    client = Endpoint.parse("198.18.0.1", 1024 + number % 60000)
    data = udp_datagram(client, server, payload + b"%d" % number)
    return ip_frame(client.address, server.address, UDP, data, number & 0xFFFF)


def bounded(packets, start):
    """An imported archive vouches for the time from its first packet to its last."""
    return [(start - 50, datagram(0)), *packets, (start + 90, datagram(0))]


def of_type(result, kind):
    return [record for record in result.records() if record["type"] == kind]


@pytest.fixture
def start():
    return int(time.time()) - 200


def test_each_sensor_counts_what_passes_the_filter_by_interval(fleet, start):
    early = [datagram(number, b"needle" * (number % 2)) for number in range(100)]
    late = [tagged(datagram(number, b"\xffneedle"), (0x8100, 5)) for number in range(30)]
    other = [datagram(1, b"needle", SERVER._replace(port=54))]
    packets = spread(early + other, start + 10) + spread(late, start + 50)
    fleet.run_with(
        a=fleet.archive("a", bounded(packets, start)),
        b=fleet.archive("b", bounded(spread(late, start + 30), start)),
    )
    watch = ["--from", start, "--for", "60s", "--interval", "20s", "--search", "needle"]
    result = fleet("measure", "--json", *watch, "udp", "port", "53")
    counts = {
        (each["sensor"], each["number"]): (each["packets"], each["bytes"], each["matches"])
        for each in of_type(result, "interval")
    }
    first, last = (100, sum(map(len, early)), 50), (30, sum(map(len, late)), 30)
    expected = {(name, number): (0, 0, 0) for name in "ab" for number in range(3)}
    assert counts == expected | {("a", 0): first, ("a", 2): last, ("b", 1): last}
    assert [each["packets"] for each in of_type(result, "total")] == [130, 30]
    assert result.status == 0 and of_type(result, "sum")[0]["whole"]
    lines = fleet("measure", *watch[:-1], "\udcffneedle").out.splitlines()
    assert (
        lines[-1] == f"sum  161 packets, {first[1] + 2 * last[1] + len(other[0])} bytes, 60 matches"
    )


def test_sensors_sample_the_same_packets(fleet, start):
    frames = [datagram(number) for number in range(4000)]
    fleet.run_with(
        a=fleet.archive("a", bounded(spread(frames, start + 10), start)),
        b=fleet.archive(
            "b", bounded(spread([tagged(each, (0x8100, 7)) for each in frames], start + 20), start)
        ),
    )
    watch = ["--from", start, "--for", "60s", "--interval", "1min", "--json"]
    samples = of_type(fleet("measure", *watch, "--sample", "10"), "sample")
    at_a, at_b = ([(s["id"], s["src_port"]) for s in samples if s["sensor"] == n] for n in "ab")
    assert at_a == at_b and 320 < len(set(at_a)) < 480
    result = fleet("measure", *watch, "--sample", "1", "--scope", "a")
    assert len(of_type(result, "sample")) == 1000 and of_type(result, "sum")[0]["samples"] == 4000


def test_a_count_that_may_lack_packets_says_so(fleet, start):
    fleet.run_with(a=fleet.archive("a", bounded([], start)), away=None, plain=fleet.stats_file("p"))
    result = fleet("measure", "--from", start + 60, "--for", "60s", "--interval", "20s", "--json")
    assert result.status == UNKNOWN and not of_type(result, "sum")[0]["whole"]
    assert [each.get("missing") for each in of_type(result, "interval")] == [
        None,
        *2 * ["not-capturing"],
    ]
    assert [each["why"] for each in of_type(result, "total")] == [
        "some may be missing: not-capturing",
        "its agent is not connected",
        "it has no archive, and so nothing of the past",
    ]


def test_an_archive_is_counted_once_and_its_filter_is_named(fleet, start):
    packets = bounded([(start + 5, datagram(1))], start)
    file = fleet.archive("a", packets, filtered_by={"bpf": 5})
    again = fleet.stats_file("again", **json.loads(file.read_text()) | {"source": "eth1"})
    fleet.run_with(a=[file, again])
    result = fleet("measure", "--from", start, "--for", "60s", "--json")
    (total,) = of_type(result, "total")
    assert (result.status, total["packets"], total["filtered"]) == (0, 1, True)
    assert "bpf-filter" in fleet("measure", "--from", start, "--for", "60s").out


@pytest.mark.full
def test_a_reader_that_pauses_is_not_taken_for_a_stuck_engine(fleet, start):
    """The pause is longer than an archive may stand still."""
    fleet.run_with(a=fleet.archive("a", bounded([], start - 7200)))
    watch = ["--from", start - 7200, "--until", f"{time.time() + 5:.0f}", "--interval", "100ms"]
    measure = fleet.start("measure", *watch)
    time.sleep(35)
    out, err = measure.communicate(timeout=PATIENCE)
    assert err == b"" and b"not whole: some may be missing: not-capturing" in out[-500:]


@pytest.mark.full
def test_a_link_that_is_down_makes_no_whole_count(fleet, start):
    fleet.run_with(a=fleet.archive("a", bounded([], start), link_up=False))
    result = fleet("measure", "--from", start, "--for", "1s")
    assert result.status == UNKNOWN and "some may be missing: link-down" in result.out


@pytest.mark.full
def test_a_search_reads_later_fragments_too(fleet, start):
    data = udp_datagram(SERVER, SERVER, bytes(100) + b"needle")
    frames = fragment_frames(SERVER.address, SERVER.address, UDP, data, [64])
    fleet.run_with(a=fleet.archive("a", bounded(spread(frames, start + 10), start)))
    result = fleet("measure", "--from", start, "--for", "60s", "--search", "needle", "--json")
    assert result.records()[-1]["matches"] == 1


@pytest.mark.full
def test_a_measurement_ends_when_its_budget_is_spent(fleet, start):
    frames = [datagram(number) for number in range(50_000)]
    fleet.run_with(a=fleet.archive("a", bounded(spread(frames, start + 5), start)))
    result = fleet("measure", "--from", start, "--for", "80s", "--budget", "1ms", "--json")
    (total,) = of_type(result, "total")
    assert result.status == UNKNOWN and "budget was spent" in total["why"]
    assert total["packets"] < len(frames)


def test_a_forgotten_measurement_ends_with_its_lease(fleet, start):
    fleet.run_with(a=fleet.archive("a", bounded([], start)))
    measure = fleet.start("measure", "--from", start, "--for", "24h", "--lease", "2s")
    assert measure.stdout.readline()
    measure.kill()
    wait_for_output(fleet.agents["a"], "its lease has run out")
    wait_for_workers(fleet.agents["a"], 0)


@pytest.mark.full
def test_an_interrupt_ends_a_measurement_with_its_totals(fleet, start):
    fleet.run_with(a=fleet.archive("a", bounded([(start + 5, datagram(1))], start)))
    measure = fleet.start(
        "measure", "--from", start, "--for", "24h", "--interval", "1min", "--json"
    )
    assert json.loads(measure.stdout.readline())["packets"] == 1
    measure.send_signal(signal.SIGINT)
    *_, total, last = map(json.loads, measure.stdout)
    assert "it has counted only until" in total["why"]
    assert (last["type"], last["packets"]) == ("sum", 2) and measure.wait(PATIENCE) == UNKNOWN


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["measure", "--for", "25h"], "for --for"),
        (["measure", "--from", "30h ago"], "at most 24 hours"),
        (["measure", "--for", "1s", "--until", "now"], "not both"),
        (["measure", "--until", "1h ago"], "give --from too"),
        (["measure", "--from", "2400-01-01"], "in the future"),
        (["measure", "--interval", "1ms"], "for --interval"),
        (["measure", "--sample", "0"], "for --sample"),
        (["measure", "--search", "x" * 257], "from 1 to 256 bytes"),
        (["measure", "port", "("], "BPF expression"),
        (["loss", "a"], "needs two sensors"),
        (["export"], "needs -o"),
        (["export", "-o", "-", "--json"], "cannot share standard output"),
        (["export", "-o", "x", "--key", "k"], "is for --anonymise"),
        (["status", "extra"], "extra"),
        (["bogus"], "unknown command"),
    ],
)
def test_a_mistake_is_named_before_any_connection(fleet, arguments, complaint):
    result = fleet.scapctl("fleet", *arguments)
    assert (result.status, result.out) == (MISUSE, "") and complaint in result.err
