"""Benchmarks of the stream library. `make bench-library` runs them."""
