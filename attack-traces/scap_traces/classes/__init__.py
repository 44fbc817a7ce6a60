"""Attacks for each class of rule that a search for literals on the wire does not cover."""
