"""The commands. Each has a function that adds its options, and one that runs it.

The second prints its tables and returns its result record.
"""
