# Makes Grafana load the two dashboards. Copy it to /etc/grafana/provisioning/dashboards/, and the
# JSON files to the path below.
apiVersion: 1

providers:
  - name: scap
    type: file
    folder: Scap
    options:
      path: /var/lib/grafana/dashboards/scap
