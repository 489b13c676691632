{{- define "firegate.name" -}}
{{ ternary .Release.Name (printf "%s-firegate" .Release.Name) (contains "firegate" .Release.Name) | trunc 57 | trimSuffix "-" }}
{{- end }}

{{- define "firegate.labels" -}}
app.kubernetes.io/name: firegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "firegate.adminScheme" -}}
{{ if dig "admin" "tls" "" .Values.config }}https{{ else }}http{{ end }}
{{- end }}

{{- define "firegate.config" -}}
{{- $secrets := "/run/secrets/firegate" }}
{{- $admin := dict "listen" "0.0.0.0:2465" "allow_remote" true "token_file" (print $secrets "/admin-token") "metrics_token_file" (print $secrets "/metrics-token") }}
{{- $fixed := dict "proxy" (dict "listen" "0.0.0.0:8787") "admin" $admin }}
{{- if eq .Values.database "postgres" }}
{{- $_ := set $fixed "encryption_key_file" (print $secrets "/encryption-key") }}
{{- else if ne .Values.database "sqlite" }}
{{- fail "database must be sqlite or postgres" }}
{{- else if gt (int .Values.replicas) 1 }}
{{- fail "more than one replica needs database=postgres" }}
{{- else }}
{{- $_ := set $fixed "database" "/data/gateway.sqlite" }}
{{- end }}
{{- /* JSON, since toYaml may write a large whole number with an exponent. */}}
{{- mergeOverwrite (deepCopy .Values.config) $fixed | toPrettyJson }}
{{- end }}
