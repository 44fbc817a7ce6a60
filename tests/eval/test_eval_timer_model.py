"""The equations and the simulation of time to detection, and the estimate from a ledger."""

import pytest

from scap_eval.experiments.detection import estimate
from scap_eval.experiments.timer_model import Scenario, corrected_time, printed_time, simulate
from scap_eval.formats.flows import Flow
from scap_eval.formats.ledger import Deferral

FLOW = Flow(17, "198.18.0.0", 1024, "198.19.255.0", 7300)


def test_equation_6_2_by_hand():
    timeouts = 2 * 200 * 950 / 150**2 + 1
    assert printed_time(Scenario(50, 1000, 200)) == pytest.approx(timeouts * 525)


@pytest.mark.parametrize("share", [1, 0.25])
def test_the_simulation_agrees_with_the_equations_when_catches_are_rare(share):
    scenario = Scenario(50, 1000, 200, share, 15)
    assert simulate(scenario, 2000).expiry == pytest.approx(corrected_time(scenario), rel=0.1)


def test_a_packet_of_two_whole_intervals_is_always_caught_but_only_at_its_end():
    scenario = Scenario(50, 1000, 2000)
    result = simulate(scenario, 200)
    assert not scenario.assumptions_hold
    assert result.expiry < result.packet_end == 2000


def test_a_packet_under_low_is_refused_instead_of_simulated_forever():
    with pytest.raises(ValueError, match="more than low"):
        simulate(Scenario(50, 1000, 50), 1)


def test_flows_that_were_never_caught_lengthen_the_estimate():
    caught = [Deferral(FLOW, "slow-packet", left, 1, 0.01) for left in (8, 6)]
    assert estimate(caught, 2, 10)["packets"] == 3
    assert estimate(caught, 3, 10)["packets"] == 8
    assert estimate(caught, 3, 10)["cost_us"] == pytest.approx(1000)
    assert estimate([], 3, 10) is None
