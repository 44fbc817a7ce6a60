%YAML 1.1
---
# Scap's settings for Suricata. Copy this to /etc/suricata/scap.yaml, name your interface, and add
#
#   --include /etc/suricata/scap.yaml --scap
#
# to the command line of "scap-plugin run" or suricata-scap. suricata.yaml stays as it is.
# streamcap(7) has every option.

scap:
  - interface: eth0
    # threads: 4
    # memory: 1G
    # archive-dir: /data/archive
    # archive-size: 2T

  - interface: default
    # ledger: /var/log/suricata/scap-ledger.jsonl
    # eve-rate: 600
    # spool-dir: /var/log/suricata/scap-spool
    # spool-size: 50G
    # priority: ["1:tcp port 22", "-1:tcp port 873"]
    # never-cut: [192.0.2.0/24]
