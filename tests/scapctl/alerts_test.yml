# For "promtool test rules".
rule_files: [../../examples/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a sound sensor raises nothing, also when it restarts and sheds a little
    interval: 1m
    input_series:
      - {series: 'scap_up{file="a",source="eth0"}', values: 1x20 0 1x18}
      - {series: 'scap_fallback{file="a",source="eth0"}', values: 0x40}
      - {series: 'scap_link_up{file="a",source="eth0"}', values: 1x40}
      - {series: 'scap_stats_time_seconds{file="a",source="eth0"}', values: 0+60x40}
      - {series: 'scap_seen_packets_total{file="a",source="eth0"}', values: 0+1000x20 0+1000x19}
      - {series: 'scap_packets_total{file="a",source="eth0",outcome="shed",reason="overload"}', values: 0+5x20 0+5x19}
      - {series: 'scap_packets_total{file="a",source="eth0",outcome="lost",reason="ring"}', values: 0x40}
      - {series: 'scap_backlog_age_seconds{file="a",source="eth0"}', values: 20x40}
      - {series: 'scap_marked_sources_total{file="a",source="eth0"}', values: 0x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: each fault raises its own alert and no other
    interval: 1m
    input_series:
      - {series: 'scap_up{file="stopped"}', values: 1x5 0x14}
      - {series: 'scap_link_up{file="stopped"}', values: 0x20}
      - {series: 'scap_stats_time_seconds{file="stopped"}', values: 0+60x5 300x14}
      - {series: 'scap_up{file="gone"}', values: 1x5 stale}
      - {series: 'scap_up{file="stale"}', values: 1x20}
      - {series: 'scap_stats_time_seconds{file="stale"}', values: 0x20}
      - {series: 'scap_up{file="stock"}', values: 1x20}
      - {series: 'scap_fallback{file="stock"}', values: 0x5 1x14}
      - {series: 'scap_stats_time_seconds{file="stock"}', values: 0+60x20}
      - {series: 'scap_up{file="down"}', values: 1x20}
      - {series: 'scap_link_up{file="down"}', values: 0x20}
      - {series: 'scap_seen_packets_total{file="down"}', values: 7x20}
      - {series: 'scap_up{file="silent"}', values: 1x20}
      - {series: 'scap_link_up{file="silent"}', values: 1x20}
      - {series: 'scap_seen_packets_total{file="silent"}', values: 7x20}
      - {series: 'scap_packets_total{file="losing",outcome="lost",reason="ring"}', values: 0+1x20}
      - {series: 'scap_seen_packets_total{file="shedding"}', values: 0+1000x20}
      - {series: 'scap_packets_total{file="shedding",outcome="shed",reason="overload"}', values: 0+8x20}
      - {series: 'scap_packets_total{file="shedding",outcome="shed",reason="scanned"}', values: 0+8x20}
      - {series: 'scap_up{file="late"}', values: 1x20}
      - {series: 'scap_backlog_age_seconds{file="late"}', values: 0+60x20}
      - {series: 'scap_marked_sources_total{file="costly"}', values: 0x15 1x4}
      - {series: 'scap_archive_missed_packets_total{file="missing"}', values: 0+9x20}
    promql_expr_test:
      - expr: count by (alertname, file) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ScapSensorDown",file="stopped"}', value: 1}
          - {labels: '{alertname="ScapSensorGone",file="gone"}', value: 1}
          - {labels: '{alertname="ScapMetricsStale",file="stale"}', value: 1}
          - {labels: '{alertname="ScapOnStockCapture",file="stock"}', value: 1}
          - {labels: '{alertname="ScapLinkDown",file="down"}', value: 1}
          - {labels: '{alertname="ScapNoTraffic",file="silent"}', value: 1}
          - {labels: '{alertname="ScapLosingPackets",file="losing"}', value: 1}
          - {labels: '{alertname="ScapShedding",file="shedding"}', value: 1}
          - {labels: '{alertname="ScapAlertsAreLate",file="late"}', value: 1}
          - {labels: '{alertname="ScapCostlyClients",file="costly"}', value: 1}
          - {labels: '{alertname="ScapArchiveMisses",file="missing"}', value: 1}

  - name: a debt that nobody pays
    interval: 1h
    input_series:
      - {series: 'scap_owed_bytes{file="unpaid"}', values: 5+5x14}
      - {series: 'scap_reinspected_bytes_total{file="unpaid"}', values: 9x14}
      - {series: 'scap_owed_bytes{file="paid"}', values: 5x14}
      - {series: 'scap_reinspected_bytes_total{file="paid"}', values: 0+5x14}
    promql_expr_test:
      - expr: count by (alertname, file) (ALERTS{alertstate="firing"})
        eval_time: 13h
        exp_samples:
          - {labels: '{alertname="ScapDebtStays",file="unpaid"}', value: 1}
