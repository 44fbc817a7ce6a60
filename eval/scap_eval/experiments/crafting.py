"""What the experiments that craft their own traffic need before they import scap-traces."""

import importlib.util
from dataclasses import replace

from ..engines.engine import Engine
from ..errors import EvalError

BACKGROUND_LOAD = 0.3  # of L, beside crafted packets


def require_generator() -> None:
    """Only the commands that craft traffic need scap-traces, so it is imported late."""
    if importlib.util.find_spec("scap_traces") is None:
        raise EvalError("this command crafts traffic; run: pip install ./attack-traces")


def with_limit_lifted(engine: Engine, cost_ms: float) -> Engine:
    require_generator()
    from scap_traces import crafted

    if cost_ms > crafted.MAX_COST_MS:
        raise EvalError(f"a crafted packet can cost at most {crafted.MAX_COST_MS:g} ms")
    arguments = {"suricata": crafted.SURICATA_ARGUMENTS, "snort3": crafted.SNORT3_ARGUMENTS}
    return replace(engine, extra_arguments=arguments.get(engine.name, engine.extra_arguments))
