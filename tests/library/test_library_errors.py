"""Devices, bad arguments and what the library says about them."""

import struct
from pathlib import Path

import pytest
from library_api import MAX_PRIORITY, Param, call, on, parameters, stream_parameters
from library_traffic import SERVER_PORT, exchange

from scap_traces.sessions import TO_CLIENT
from support.traffic import MIB

BAD_STREAM_PARAMETERS = [
    {"chunk_size": 0},
    {"chunk_size": 16 * MIB + 1},
    {"overlap_size": -1},
    {"flush_timeout": -1},
    {"inactivity_timeout": -1},
    {"reassembly_mode": 3},
    {"policy": 6},
    {"policy": -1},
]
BAD_SETTINGS = [
    call("filter", "port x y"),
    call("cutoff", -2),
    call("cutoff_direction", -2, 0),
    call("cutoff_direction", 10, 2),
    call("cutoff_class", -2, "tcp"),
    call("cutoff_class", 10, "port x y"),
    call("cutoff_class", 10),
    call("priority_class", -1, "tcp"),
    call("priority_class", MAX_PRIORITY + 1, "tcp"),
    call("priority_class", 1, "port x y"),
    call("policy_subnet", 6, "198.18.0.0/15"),
    call("policy_subnet", 1),
    *(
        call("policy_subnet", 1, subnet)
        for subnet in ["", "host", "198.18.0.0/33", "198.18.0.0/", "198.18.0.0/-1", "::/129"]
    ),
    call("workers", 0),
    call("workers", -1),
    call("workers", 2**31 - 1),
    call("parameter", 0, 1),
    call("parameter", len(Param) + 1, 1),
    parameters(base_threshold=101),
    parameters(base_threshold=-1),
    parameters(overload_cutoff=-2),
    parameters(max_connections=0),
    *(parameters(**bad) for bad in BAD_STREAM_PARAMETERS),
    call("stream_cutoff", 1),
    call("stream_priority", 1),
    call("keep"),
]
BAD_IN_A_CALLBACK = [
    call("stream_cutoff", -2),
    call("stream_priority", -1),
    call("stream_priority", MAX_PRIORITY + 1),
    call("stream_parameter", 0, 1),
    stream_parameters(overlap_size=16384),
    stream_parameters(base_threshold=50),
    stream_parameters(max_connections=50),
    *(stream_parameters(**bad) for bad in BAD_STREAM_PARAMETERS),
    call("keep"),
    call("start"),
    call("filter", "udp"),
    call("cutoff", 1),
    call("cutoff_direction", 1, 1),
    call("cutoff_class", 1, "tcp"),
    call("priority_class", 1, "tcp"),
    call("policy_subnet", 1, "198.18.0.0/15"),
    call("workers", 2),
    parameters(chunk_size=10),
]


def refused_without_effect(dump, calls, name):
    session = exchange(down=20000)
    capture = dump.attempt(dump.file(session.frames), calls)
    (error,) = capture.errors
    assert error.call == name and error.message
    capture.check()
    assert (capture.server.data, capture.server.sizes) == (session.stream(TO_CLIENT), [16384, 3616])


@pytest.mark.parametrize("bad", BAD_SETTINGS, ids=lambda bad: bad[0])
def test_a_bad_setting_is_refused(dump, bad):
    refused_without_effect(dump, bad, bad[0].split(",")[0])


@pytest.mark.parametrize("bad", BAD_IN_A_CALLBACK, ids=lambda bad: bad[0])
def test_a_bad_call_in_a_creation_callback_is_refused(dump, bad):
    refused_without_effect(dump, on("creation", bad, port=SERVER_PORT), bad[0].split(",")[0])


@pytest.mark.parametrize("sizes", [{"overlap_size": 16384}, {"chunk_size": 16 * MIB}])
def test_sizes_that_do_not_fit_together_are_refused_at_the_start(dump, sizes):
    capture = dump.attempt(dump.file(exchange().frames), parameters(**sizes), memory=4 * MIB)
    (error,) = capture.errors
    assert (error.call, capture.events) == ("start", []) and "chunk size" in error.message


def test_a_message_names_what_was_wrong(dump):
    calls = call("filter", "port x y") + call("policy_subnet", 1, "198.18.0.0/33")
    first, second = dump.attempt(dump.file([]), calls).errors
    assert "port x y" in first.message and "198.18.0.0/33" in second.message


def test_a_capture_starts_once(dump):
    capture = dump.attempt(dump.file(exchange().frames), call("start"))
    assert [error.call for error in capture.errors] == ["start"]
    assert len(capture.streams) == 2


@pytest.mark.parametrize(("memory", "mode"), [(4 * MIB - 1, 1), (-1, 1), (0, 0), (0, 3)])
def test_bad_arguments_to_create(dump, memory, mode):
    dump.mode = mode
    (error,) = dump.attempt(dump.file([]), memory=memory).errors
    assert error.call == "create" and ("mode" if memory == 0 else "memory") in error.message


@pytest.mark.parametrize("content", [None, b"", b"this is not a capture, whatever its name says"])
def test_a_file_that_is_no_capture(dump, content):
    path = dump.directory / "wrong.pcap"
    if content is not None:
        path.write_bytes(content)
    (error,) = dump.attempt(f"file:{path}").errors
    assert error.call == "create" and str(path) in error.message


def test_an_interface_that_does_not_exist(dump, bed):
    (error,) = dump.attempt("absent0", wrap=bed.wrap).errors
    assert "absent0" in error.message


def test_capturing_without_the_right_to(dump, bed):
    prefix = ["setpriv", "--bounding-set=-net_raw"]
    (error,) = dump.attempt(bed.sensor_interface, wrap=bed.wrap, prefix=prefix).errors
    assert "CAP_NET_RAW" in error.message


def test_an_empty_capture(dump):
    capture = dump.read([])
    assert (capture.events, capture.stats.pkts) == ([], 0)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_cut_off_file_is_an_error_after_its_streams_have_ended(dump, workers):
    session = exchange()
    device = dump.file(session.frames)
    path = Path(device.removeprefix("file:"))
    path.write_bytes(path.read_bytes()[:-10])
    capture = dump.attempt(device, call("workers", workers))
    capture.check()
    assert [error.call for error in capture.errors] == ["start"]
    assert capture.server.data == session.stream(TO_CLIENT)


def pcapng(frames, link_type):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack("<HHI", link_type, 0, 65535)),
        *(block(6, struct.pack("<5I", 0, 1, 0, len(f), len(f)) + f) for f in frames),
    ]
    return b"".join(blocks)


@pytest.mark.parametrize(
    ("link_type", "dlt", "header"),
    [(1, 1, bytes(12) + b"\x08\x00"), (101, 12, b""), (113, 113, bytes(14) + b"\x08\x00")],
    ids=["ethernet", "raw", "cooked"],
)
def test_pcapng_on_standard_input(dump, link_type, dlt, header):
    session = exchange()
    content = pcapng([header + frame[14:] for frame in session.frames], link_type)
    capture = dump.run("file:-", call("filter", "tcp port 7000"), stdin=content)
    assert (capture.server.data, capture.stats.datalink) == (session.stream(TO_CLIENT), dlt)
