"""Reads and writes files: alerts, labels, the ledger and the statistics."""
