apiVersion: v1
kind: Service
metadata:
  name: {{ include "firegate.name" . }}
  labels: {{- include "firegate.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "firegate.labels" . | nindent 4 }}
  ports:
    - {name: proxy, port: 8787, targetPort: proxy}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "firegate.name" . }}-admin
  labels: {{- include "firegate.labels" . | nindent 4 }}
spec:
  selector: {{- include "firegate.labels" . | nindent 4 }}
  ports:
    - {name: admin, port: 2465, targetPort: admin}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "firegate.name" . }}
  labels: {{- merge (include "firegate.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # Makes the job "firegate", as the rules and the dashboard expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "firegate.labels" . | nindent 6 }}
  endpoints:
    - port: admin
      scheme: {{ include "firegate.adminScheme" . }}
      authorization:
        credentials: {name: {{ quote .Values.existingSecret }}, key: metrics-token}
{{- end }}
