"""The highest load at which scap still finds the attacks in flow heads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..formats.jsonl import Record
from ..rig.search import search
from .overload import summarise

TARGET_SHARE = 0.99


@dataclass(frozen=True)
class Step:
    """The repeats at one rate."""

    target_mbps: float
    runs: Sequence[Record]

    @property
    def mbps(self) -> float:
        return float(max(run["replay"]["mbps"] for run in self.runs))

    @property
    def invalid(self) -> str | None:
        reasons = [run["invalid"] for run in self.runs]
        return reasons[0] if all(reasons) else None

    @property
    def passed(self) -> bool:
        return not self.invalid and summarise(self.runs)["head"]["share"]["median"] >= TARGET_SHARE


def find_ceiling(measure: Callable[[float], Sequence[Record]], first: Step, tries: int) -> Record:
    """Goes on from a step that has been measured."""

    def attempt(mbps: float) -> Step:
        return first if mbps == first.target_mbps else Step(mbps, measure(mbps))

    steps = search(attempt, first.target_mbps, tries)
    held = max((step.target_mbps for step in steps if step.passed), default=None)
    above = [step for step in steps if step.target_mbps > (held or 0)]
    nearest = min(above, key=lambda step: step.target_mbps, default=None)
    return {
        "target_share": TARGET_SHARE,
        "mbps": held,
        "next_mbps": nearest.target_mbps if nearest else None,
        "bound": "steps" if nearest is None else "replayer" if nearest.invalid else "sensor",
        "steps": [
            {
                "target_mbps": step.target_mbps,
                "invalid": step.invalid,
                "passed": step.passed,
                "summary": summarise(step.runs),
                "runs": step.runs,
            }
            for step in steps
        ],
    }
