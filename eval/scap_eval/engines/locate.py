"""Finds the engines and sets them up as the command line says."""

import os
import shutil
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import EvalError
from ..suricata import Suricata
from .daq import DaqEngine
from .engine import Engine
from .snort import Snort
from .snort3 import Snort3
from .versions import is_snort3

CHECKOUT_STAGE = Path("build/stage")
CHECKOUT_RULES = Path("rules")
INSTALLED_DATA = "share/streamcap"
SPD_LIBRARY = "lib/snort_dynamicpreprocessor/libsf_spd_preproc.so"
SNORTS: dict[str, type[DaqEngine]] = {"snort": Snort, "snort3": Snort3}
REMEDIES = {
    "suricata": "run make or install Scap",
    "snort": "install Snort 2.9",
    "snort3": "install Snort 3",
}


def find_binary(name: str, options: Namespace) -> Path | None:
    """None means not installed. A program that the user named must exist."""
    given = getattr(options, name)
    if not given and name == "suricata":
        # An install's prefix may hold the user's own Suricata as well.
        for own in ("suricata-scap", "suricata"):
            if staged := shutil.which(own, path=find_stage(options) / "bin"):
                return Path(staged)
    return find_program(name, given)


def find_program(name: str, given: str | None = None) -> Path | None:
    """The given one, the one that the engine's variable names, or the one on PATH."""
    given = given or os.environ.get(name.upper())
    found = shutil.which(given or ("snort" if name in SNORTS else name))
    if given and not found:
        raise EvalError(f"{given} is not a program; check --{name} and ${name.upper()}")
    # Both Snorts are called snort, so only its version tells which one a program is.
    if found and name in SNORTS and is_snort3(Path(found)) != (name == "snort3"):
        if given:
            what = "not Snort 3" if name == "snort3" else "Snort 3, which is the engine snort3"
            raise EvalError(f"{given} is {what}; check --{name} and ${name.upper()}")
        return None
    return Path(found) if found else None


def why_absent(name: str, options: Namespace) -> str | None:
    """Only a Snort may be absent, since Scap brings its own Suricata."""
    if name in SNORTS and find_binary(name, options) is None:
        return f"it is not installed (set {name.upper()}, or put snort on PATH)"
    return None


def make_engine(name: str, rules: Sequence[Path], options: Namespace) -> Engine:
    binary = find_binary(name, options)
    if binary is None:
        raise EvalError(f"{name} was not found; {REMEDIES[name]}, or pass --{name} PROGRAM")
    shared = {
        "memory": options.memory,
        "scap_options": options.scap_option,
        "work_dir": options.work_dir,
        "slow": options.slow or 1,
    }
    if name == "suricata":
        stock = binary.resolve().parent.parent / INSTALLED_DATA / "suricata/suricata.yaml"
        return Suricata(
            binary,
            rules,
            config=options.suricata_config,
            stock_config=stock if stock.exists() else None,
            home_net=options.home_net,
            **shared,
        )
    kind, config = SNORTS[name], getattr(options, f"{name}_config")
    if config is None and (own := find_rules(options) / kind.own_config).exists():
        config = own
    daq_dir = find_stage(options) / kind.own_daq_dir
    return kind(binary, rules, config=config, daq_dir=daq_dir, **shared)


def with_spd(engine: Engine, options: Namespace, spd_options: str) -> Engine:
    assert isinstance(engine, Snort)
    library = find_stage(options) / SPD_LIBRARY
    return replace(engine, variant="spd", spd_library=library, spd_options=spd_options)


def find_stage(options: Namespace) -> Path:
    """The built tree, or else the prefix that Scap is installed in."""
    stage: Path | None = options.stage
    if stage and not stage.is_dir():
        raise EvalError(f"--stage {stage} is not a directory; run make first")
    if not stage and not CHECKOUT_STAGE.is_dir() and (installed := shutil.which("scapctl")):
        return Path(installed).resolve().parent.parent
    return stage or CHECKOUT_STAGE


def find_rules(options: Namespace) -> Path:
    """The directory of the project's own rules and Snort configurations."""
    stage = find_stage(options)
    places = (stage / INSTALLED_DATA / "rules", stage.resolve().parent.parent / CHECKOUT_RULES)
    return next((place for place in places if place.is_dir()), CHECKOUT_RULES)


def find_slow_rules(name: str, options: Namespace) -> Path:
    directory: Path = options.slow_rules or find_rules(options)
    return directory / f"{name}-slow.rules"


def find_libraries(options: Namespace) -> list[Path]:
    """Ours only: an install's prefix holds others too."""
    stage = find_stage(options)
    patterns = ("lib/libstreamcap.so.*", "lib/*/libstreamcap.so.*", "lib/*/*scap.so", SPD_LIBRARY)
    return sorted(path for pattern in patterns for path in stage.glob(pattern))
