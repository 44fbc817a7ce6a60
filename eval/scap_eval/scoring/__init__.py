"""Turns a run into a record: what was found, what was missed, and why."""
