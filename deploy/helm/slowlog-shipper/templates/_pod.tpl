{{- define "slowlog-shipper.pod" -}}
{{- $plan := include "slowlog-shipper.plan" . | fromJson -}}
{{- $daemonSet := eq .Values.kind "DaemonSet" -}}
metadata:
  labels:
    {{- merge (include "slowlog-shipper.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- include "slowlog-shipper.strings" . | trim | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "slowlog-shipper.serviceAccountName" . | quote }}
  automountServiceAccountToken: {{ or $plan.lease (not (empty $plan.namespaces)) }}
  enableServiceLinks: false
  {{- range $key, $value := pick .Values "terminationGracePeriodSeconds" "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if and $daemonSet (not (kindIs "slice" .Values.tolerations)) }}
  tolerations:
    - operator: Exists
  {{- end }}
  {{- with .Values.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if .Values.state.hostPath }}
  initContainers:
    {{- include "slowlog-shipper.chown" . | nindent 4 }}
  {{- end }}
  containers:
    - name: slowlog-shipper
      image: {{ include "slowlog-shipper.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      ports:
        - {name: metrics, containerPort: 9489}
      env:
        {{- include "slowlog-shipper.env" (list . $plan) | trim | nindent 8 }}
      {{- range $key, $value := pick .Values "envFrom" "resources" "securityContext" "startupProbe" "livenessProbe" "readinessProbe" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      volumeMounts:
        - {name: state, mountPath: /var/lib/slowlog-shipper}
        {{- if $plan.secrets }}
        - {name: secrets, mountPath: /etc/slowlog-shipper, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: state
      {{- include "slowlog-shipper.stateVolume" . | trim | nindent 6 }}
    {{- with $plan.secrets }}
    {{- /* Files and not variables, so that a rotated Secret needs no restart. */}}
    - name: secrets
      projected:
        sources:
          {{- range $variable, $secret := . }}
          - secret:
              name: {{ quote $secret.name }}
              items:
                - {key: {{ quote $secret.key }}, path: {{ $variable }}}
          {{- end }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/* The container's variables: the plan's, then the user's, which replace them by name. Takes (list $ plan). */}}
{{- define "slowlog-shipper.env" -}}
{{- $ := first . -}}
{{- $given := dict -}}
{{- range $.Values.env }}{{ $_ := set $given .name true }}{{ end -}}
{{- $fields := dict "NODE_IP" "status.hostIP" -}}
{{- if eq $.Values.kind "DaemonSet" }}{{ $_ := set $fields "SLOWLOG_NODE_NAME" "spec.nodeName" }}{{ end -}}
{{- range $name, $path := $fields }}
{{- if not (hasKey $given $name) }}
- name: {{ $name }}
  valueFrom: {fieldRef: {fieldPath: {{ $path }}}}
{{- end }}
{{- end }}
{{- /* A value can refer only to an earlier variable, and ours refer to this one. */}}
{{- range $.Values.env }}{{ if eq .name "NODE_IP" }}{{ include "slowlog-shipper.variable" . }}{{ end }}{{ end }}
{{- range $name, $value := (last .).env }}
{{- if not (hasKey $given $name) }}{{ include "slowlog-shipper.variable" (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- range $.Values.env }}{{ if ne .name "NODE_IP" }}{{ include "slowlog-shipper.variable" . }}{{ end }}{{ end }}
{{- end -}}

{{- define "slowlog-shipper.variable" }}
- name: {{ quote .name }}
  {{- if hasKey . "value" }}
  value: {{ include "slowlog-shipper.quote" .value }}
  {{- end }}
  {{- with .valueFrom }}
  valueFrom:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
