image:
  # Build deploy/Dockerfile and push it where the cluster can pull it.
  repository: firegate
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you create. It is mounted at /run/secrets/firegate, and needs the keys admin-token and metrics-token;
# with the default accounts, firecrawl-key; and with PostgreSQL, database-url and encryption-key.
existingSecret: firegate

# sqlite or postgres.
database: sqlite
# More than one needs postgres.
replicas: 1
# SQLite's volume. It outlives the release.
persistence:
  existingClaim: ""
  storageClass: ""
  size: 10Gi

# The settings file. The chart sets the listeners' addresses, the two tokens, the database and the key file.
config:
  log:
    format: json
  shutdown:
    drain_timeout_ms: 340000
  accounts:
    - id: main
      credentials:
        - id: main-primary
          api_key_file: /run/secrets/firegate/firecrawl-key

# More variables, as in a container's `env`.
extraEnv: []

# The proxy's Service. The admin listener has its own, which is always internal.
service:
  type: ClusterIP
  annotations: {}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 128Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
