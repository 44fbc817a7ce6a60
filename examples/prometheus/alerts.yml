# Alerts on what "scapctl metrics" writes. docs/operating.md says how to collect it.
groups:
  - name: scap
    rules:
      - alert: ScapSensorDown
        expr: scap_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The engine behind {{ $labels.file }} has stopped, or is stuck"

      # A statistics file under /run goes with its service, and its series with it.
      - alert: ScapSensorGone
        expr: max by (instance, file) (last_over_time(scap_up[1d])) unless on (instance, file) scap_up
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.file }} is no longer reported"

      # The collector goes on serving the last file that it was given.
      - alert: ScapMetricsStale
        expr: time() - scap_stats_time_seconds > 180 and scap_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "scapctl metrics no longer runs for {{ $labels.source }}"

      - alert: ScapOnStockCapture
        expr: scap_fallback == 1 and scap_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The plugin no longer fits Suricata on {{ $labels.source }}; run scap-plugin rebuild"

      - alert: ScapLinkDown
        expr: scap_link_up == 0 and scap_up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} is down"

      - alert: ScapNoTraffic
        expr: increase(scap_seen_packets_total[10m]) == 0 and scap_link_up == 1 and scap_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing arrives on {{ $labels.source }}; check the cable and the mirror port"

      - alert: ScapLosingPackets
        expr: sum without (outcome, reason) (increase(scap_packets_total{outcome="lost"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The ring of {{ $labels.source }} loses packets at random; raise memory"

      - alert: ScapShedding
        expr: >
          sum without (outcome, reason) (rate(scap_packets_total{outcome="shed"}[5m]))
          / rate(scap_seen_packets_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of {{ $labels.source }} goes uninspected;
            scapctl ledger names the flows

      - alert: ScapAlertsAreLate
        expr: scap_backlog_age_seconds > 300 and scap_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The engine is {{ $value | humanizeDuration }} behind on {{ $labels.source }}"

      - alert: ScapCostlyClients
        expr: increase(scap_marked_sources_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients on {{ $labels.source }} slow the engine down; scapctl top names them"

      - alert: ScapArchiveMisses
        expr: increase(scap_archive_missed_packets_total[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.source }} misses packets; scapctl archive list says why"

      - alert: ScapDebtStays
        expr: min_over_time(scap_owed_bytes[6h]) > 0 and increase(scap_reinspected_bytes_total[6h]) == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Flows of {{ $labels.source }} await a second look that does not come"
