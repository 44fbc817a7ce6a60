"""python -m bench. The programs are in this folder, and what runs them is in the harness."""

import sys

from scap_eval.cli import bench_main

sys.exit(bench_main())
