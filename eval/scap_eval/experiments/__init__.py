"""The experiments, each of which sets runs up and compares them."""
