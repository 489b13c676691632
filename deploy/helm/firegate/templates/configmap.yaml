apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "firegate.name" . }}
  labels: {{- include "firegate.labels" . | nindent 4 }}
data:
  firegate.yaml: | {{- include "firegate.config" . | nindent 4 }}
