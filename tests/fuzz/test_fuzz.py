"""A short seeded run of each fuzz target."""

import re

import pytest
from fuzz_seeds import SEEDS, write_seeds

from support.paths import PROGRAMS
from support.running import run

# Each of these inputs is a script of up to 1,500 frames, or a file.
RUNS = {"packets": 4000, "reassembly": 4000, "spool": 2000, "segment": 3000}


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 3, 4))])
@pytest.mark.parametrize("target", SEEDS)
def test_a_short_run_finds_nothing(target, seed, tmp_path):
    corpus, runs = tmp_path / "corpus", RUNS.get(target, 10_000)
    write_seeds(target, corpus)
    settings = [f"-seed={seed}", f"-runs={runs}", "-max_len=4096", "-close_fd_mask=3"]
    status, output = run([PROGRAMS / "fuzz" / target, *settings, corpus], tmp_path)
    assert status == 0, output[-6000:]
    from_seeds, at_end = map(int, re.findall(r"(?:INITED|DONE) +cov: (\d+)", output))
    assert 80 < from_seeds < at_end
