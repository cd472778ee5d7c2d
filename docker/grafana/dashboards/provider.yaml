apiVersion: 1
providers:
  - name: driftwire
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
