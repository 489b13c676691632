{{- $sqlite := eq .Values.database "sqlite" }}
{{- $scheme := include "firegate.adminScheme" . | upper }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "firegate.name" . }}
  labels: {{- include "firegate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sqlite }}
    type: Recreate
    {{- else }}
    rollingUpdate: {maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "firegate.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "firegate.labels" . | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (include "firegate.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      # A Service's variables, such as FIREGATE_ADMIN_PORT, would pose as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add 30 (div (dig "shutdown" "drain_timeout_ms" 340000 .Values.config | int) 1000) }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: firegate
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - {name: FIREGATE_CONFIG, value: /etc/firegate/firegate.yaml}
            {{- if not $sqlite }}
            - name: FIREGATE_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.existingSecret }}, key: database-url}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: proxy, containerPort: 8787}
            - {name: admin, containerPort: 2465}
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if and (not $sqlite) (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
          lifecycle:
            # Connections still arrive until every node has learned that the pod is leaving.
            preStop: {sleep: {seconds: 5}}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/firegate, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/firegate, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $sqlite }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "firegate.name" . }}}
        - name: secrets
          secret: {secretName: {{ quote .Values.existingSecret }}, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
        {{- if $sqlite }}
        - name: data
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default (include "firegate.name" .) | quote }}}
        {{- end }}
