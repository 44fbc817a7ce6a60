"""Runs the command as python -m scap_eval."""

from .cli import main

raise SystemExit(main())
