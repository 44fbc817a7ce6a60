"""Further attacks where a cutoff is blind, in numbers that can measure a share of them.

Each has a flow to itself: a sensor may favour a flow that has alerted, and would then find a
second attack in it for that reason alone.
"""

from dataclasses import replace
from random import Random

from . import attack_sessions as sessions
from .attacks import KINDS, AttackPlan, Kind, deal

DEEP, KEEPALIVE = "deep", "keepalive"

_DEEP_BYTES = (205_000, 10_000_000)
_KEEPALIVE_BYTES = (105_000, 600_000)  # With headers, within stock Suricata's 1 MiB of a stream.
_STRADDLE_EVERY = 3

_KIND = {kind.name: kind for kind in KINDS}
_CAN_STRADDLE = ("http-response-far", "http-upload-far", "tcp-far", "tcp-far-ipv6")
_DEEP_KINDS = tuple(_KIND[name] for name in (*_CAN_STRADDLE, "smtp-body-far", "udp-far"))
_KEEPALIVE_KINDS = (
    replace(_KIND["http-keepalive-uri"], build=sessions.keepalive_uri),
    replace(_KIND["http-header"], build=sessions.keepalive_header),
    replace(_KIND["http-request-body"], build=sessions.keepalive_request_body),
    replace(_KIND["http-keepalive-body"], build=sessions.keepalive_response_body),
)


def plan_placed(rng: Random, deep: int, keepalive: int) -> list[AttackPlan]:
    """Both classes, shuffled together."""
    plans = _plan(rng, DEEP, deep, _DEEP_KINDS, _DEEP_BYTES)
    eligible = [index for index, plan in enumerate(plans) if plan.kind.name in _CAN_STRADDLE]
    for index in eligible[::_STRADDLE_EVERY]:
        plans[index] = plans[index]._replace(straddle=True)
    plans += _plan(rng, KEEPALIVE, keepalive, _KEEPALIVE_KINDS, _KEEPALIVE_BYTES)
    rng.shuffle(plans)
    return plans


def _plan(
    rng: Random, placement: str, count: int, kinds: tuple[Kind, ...], depths: tuple[int, int]
) -> list[AttackPlan]:
    # Log-uniform with one draw from each equal slice, so that every seed covers the whole range.
    (low, high), deck = depths, deal(rng, kinds)
    slices = ((index + rng.random()) / count for index in range(count))
    return [AttackPlan(next(deck), int(low * (high / low) ** at), placement) for at in slices]
