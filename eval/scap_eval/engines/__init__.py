"""Starts, follows and stops Suricata, Snort 2.9 and Snort 3."""
