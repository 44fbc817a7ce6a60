"""Weaving a user's captures into generated traffic."""
