"""Starts, follows and stops Suricata and Snort."""
