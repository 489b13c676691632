apiVersion: 1
providers:
  - name: firegate
    type: file
    options:
      path: /etc/grafana/dashboards
