"""Boots each kernel with the tests' QEMU guest, and runs the benchmarks inside."""

import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from scap_eval.errors import EvalError

from ..measure import ROOT
from . import CAPTURE_CPU

# The module's clock is unbound work, and must be counted with the rest of the capture.
WORKQUEUE_CPUS = "/sys/devices/virtual/workqueue/cpumask"


def run(kernels: Sequence[str], parts: Sequence[str], rounds: int | None) -> None:
    sys.path.append(str(ROOT / "tests"))
    if reason := importlib.import_module("support.guest.machine").why_no_kernels():
        raise EvalError(reason)
    boot = importlib.import_module("support.guest.guest").Guest
    accelerator = os.environ.get("SCAP_QEMU_ACCEL") or "tcg"
    kind = "EMULATED" if accelerator == "tcg" else "VIRTUALIZED"
    command = [sys.executable, "-m", "bench.kmod.inside", str(rounds or 0), *parts]
    for kernel in kernels:
        with (
            tempfile.TemporaryDirectory(prefix="scap-bench-") as shared,
            closing(boot(kernel, Path(shared), Path(shared, "console.log"))) as guest,
        ):
            guest.load()
            guest.write(WORKQUEUE_CPUS, f"{1 << CAPTURE_CPU:x}")
            release = guest.run("uname", "-r").strip()
            print(f"{kind} (QEMU {accelerator}), Linux {release}: not native speeds", flush=True)
            # With fixed addresses, QEMU translates a program once instead of in every run.
            inside = guest.wrap(["setarch", "--addr-no-randomize", *command])
            status = subprocess.run(inside, stdin=subprocess.DEVNULL, cwd=ROOT).returncode
            guest.check()
        if status != 0:
            raise EvalError(f"the benchmark failed on Linux {kernel}")
