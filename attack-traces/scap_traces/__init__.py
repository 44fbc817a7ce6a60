"""Seeded packet traces with labelled, inert attacks."""
