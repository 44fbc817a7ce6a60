"""Measures the library and the feed without an engine, by running the C programs of bench/."""
