"""Presents records, as tables in a terminal and as pages."""
