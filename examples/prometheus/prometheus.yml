# Scrapes what "scapctl metrics" writes, for alerts.yml and the dashboards in ../grafana.
# Merge it into your own configuration. docs/operating.md has the sensors' side.
rule_files:
  - alerts.yml

scrape_configs:
  # The dashboards expect a sensor at every target of this job, so that they can show one that has
  # never answered. Keep other hosts out of it.
  - job_name: scap
    # Keep this at a minute or less, since statistics that are 3 minutes old count as stale.
    scrape_interval: 30s
    static_configs:
      - targets: ["sensor1.example.org:9100", "sensor2.example.org:9100"]
