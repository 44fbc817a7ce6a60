"""Runs programs in a virtual machine that has the module, for tests that stay on the host."""
