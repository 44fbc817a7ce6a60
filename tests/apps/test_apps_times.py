"""The applications on captures whose time stamps stray, step and leap."""

import gzip

import pytest
from apps_runner import App, both_builds

from scap_traces.pcap import START_TIME
from support.odd_times import (
    CONNECTIONS,
    DAY,
    REQUESTS,
    browsing,
    mishaps,
    saved_with_times,
    shifted,
)

MISHAPS = mishaps()


def records(name, directory, packets, build="plain"):
    outcome = App(name, build, directory).run(saved_with_times(directory / "in.pcap", packets))
    assert outcome.status == 0, outcome.said
    return outcome.records


@both_builds
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_wrong_time_splits_no_connection(build, tmp_path, mishap):
    flows = records("scap-flows", tmp_path, MISHAPS[mishap], build)
    assert [flow["ended"] for flow in flows] == ["fin"] * CONNECTIONS
    assert all(flow["start"] <= flow["end"] for flow in flows)
    pairs = records("scap-http", tmp_path, MISHAPS[mishap], build)
    assert len(pairs) == CONNECTIONS * REQUESTS
    assert all(pair["request"] and pair["response"] for pair in pairs)


def test_strays_in_a_gzipped_pipe_do_not_stretch_a_connection(tmp_path):
    packed = gzip.compress(saved_with_times(tmp_path / "in", MISHAPS["everywhere"]).read_bytes())
    flows = App("scap-flows", "plain", tmp_path).run("-", input=packed).records
    assert len(flows) == CONNECTIONS
    assert all(START_TIME <= flow["start"] < flow["end"] < START_TIME + 1 for flow in flows)


def test_a_capture_that_is_cut_off_behind_a_leap_is_read_up_to_there(tmp_path):
    packets = shifted(browsing(), DAY, 100)[:103]
    capture = saved_with_times(tmp_path / "in.pcap", packets)
    capture.write_bytes(capture.read_bytes()[:-5])
    outcome = App("scap-flows", "plain", tmp_path).run(capture)
    assert outcome.status == 1 and "after packet 102" in outcome.said
    assert "and 102 packets" in outcome.said


def test_a_real_gap_ends_connections_and_keeps_its_times(tmp_path):
    packets = browsing(close=False)
    flows = records("scap-flows", tmp_path, packets + shifted(packets, DAY))
    ends = [(flow["ended"], round(flow["start"] - START_TIME)) for flow in flows]
    assert ends == [("timeout", 0)] * CONNECTIONS + [("stopped", DAY)] * CONNECTIONS


def test_connections_still_time_out_when_an_older_capture_follows(tmp_path):
    packets = shifted(browsing(1, close=False), DAY)
    packets += browsing(101, close=False) + shifted(browsing(201, close=False), 100)
    flows = records("scap-flows", tmp_path, packets)
    ends = [(flow["ended"], round(flow["end"] - START_TIME)) for flow in flows]
    expected = [("timeout", DAY), ("timeout", 0), ("stopped", 100)]
    assert ends == [end for end in expected for _ in range(CONNECTIONS)]
