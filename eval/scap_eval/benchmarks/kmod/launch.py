"""Boots each kernel under QEMU, and runs the benchmarks inside."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...engines.locate import SNORTS, find_program
from ...errors import EvalError
from ...rig.guest.guest import Guest
from ...rig.guest.machine import Host, why_no_kernels
from ..measure import ROOT
from . import CAPTURE_CPU

# The module's clock is unbound work, and must be counted with the rest of the capture.
WORKQUEUE_CPUS = "/sys/devices/virtual/workqueue/cpumask"


def run(kernels: Sequence[str], parts: Sequence[str], rounds: int | None) -> None:
    if reason := why_no_kernels():
        raise EvalError(reason)
    host = Host(ROOT, [program for name in SNORTS if (program := find_program(name))])
    accelerator = os.environ.get("SCAP_QEMU_ACCEL") or "tcg"
    kind = "EMULATED" if accelerator == "tcg" else "VIRTUALIZED"
    command = [sys.executable, "-m", f"{__package__}.inside", str(rounds or 0), *parts]
    for kernel in kernels:
        with (
            tempfile.TemporaryDirectory(prefix="scap-bench-") as shared,
            closing(Guest(host, kernel, Path(shared), Path(shared, "console.log"))) as guest,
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
