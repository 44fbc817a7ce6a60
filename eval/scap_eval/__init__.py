"""Measures what Suricata and Snort miss under overload, on a sealed test bed."""
