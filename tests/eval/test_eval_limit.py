import math

import pytest

from scap_eval.errors import EvalError
from scap_eval.rig.limit import Probe, find_limit

CAPACITY = 400


def simulated(capacity=CAPACITY, replayer=math.inf):
    def probe(mbps):
        invalid = "the replayer fell short" if mbps > replayer else None
        return Probe(mbps, max(0, 1 - capacity / min(mbps, replayer)), invalid)

    return probe


@pytest.mark.parametrize("estimate", [130, 300, 399, 401, 600, 4000])
def test_brackets_the_limit_from_any_estimate(estimate):
    limit = find_limit(simulated(), estimate)
    assert limit.mbps <= CAPACITY * 1.0001 < limit.failed_mbps
    assert limit.failed_mbps / limit.mbps < 1.101


@pytest.mark.parametrize("estimate", [380, 420])
def test_a_good_estimate_takes_few_replays(estimate):
    assert len(find_limit(simulated(), estimate).probes) <= 3


def test_a_slow_replayer_gives_only_a_lower_bound():
    limit = find_limit(simulated(capacity=5000, replayer=500), 400)
    assert limit.failed_mbps is None
    assert limit.mbps <= 500


def test_one_invalid_replay_is_repeated_and_not_believed():
    spoiled = [Probe(380, 0.9, "the replayer fell short")]
    limit = find_limit(lambda mbps: spoiled.pop() if spoiled else simulated()(mbps), 380)
    assert limit.mbps == 380


def test_an_engine_that_always_drops_has_no_limit():
    with pytest.raises(EvalError, match=r"still dropped 1\.00%"):
        find_limit(lambda mbps: Probe(mbps, 0.01), 400)
