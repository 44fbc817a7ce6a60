"""Make `python -m scap_traces` the same as `scap-traces`."""

import sys

from .cli import main

sys.exit(main())
