"""The experiments as sections of one report, on generated traces."""
