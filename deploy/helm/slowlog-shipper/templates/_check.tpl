{{/* Refuses values that are each valid but do not go together. The schema checks them singly. */}}
{{- define "slowlog-shipper.check" -}}
{{- $daemonSet := eq .Values.kind "DaemonSet" -}}

{{- range $name, $instance := .Values.instances -}}
  {{- if kindIs "map" $instance -}}
    {{- $places := list $instance.url $instance.podSelector $instance.hostPort | compact | len -}}
    {{- /* With none, the URL may come from a Secret, through env or envFrom. */ -}}
    {{- if or (gt $places 1) (not (or $places $.Values.env $.Values.envFrom)) -}}
      {{- fail (printf "instances.%s needs exactly one of url, podSelector and hostPort" $name) -}}
    {{- end -}}
    {{- if and $instance.hostPort (or (not $daemonSet) (eq (toString $instance.scope | lower) "shared")) -}}
      {{- fail (printf "instances.%s.hostPort needs a pod on each node: it goes with neither kind: Deployment nor scope: shared" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $fluentd := .Values.fluentd | default dict -}}
{{- $elasticsearch := .Values.elasticsearch | default dict -}}
{{- if and $fluentd.url $fluentd.hostPort -}}
  {{- fail "fluentd takes either url or hostPort" -}}
{{- end -}}
{{- if and (or $fluentd.url $fluentd.hostPort) (or $elasticsearch.url $elasticsearch.cloudId) (not .Values.sink) -}}
  {{- fail "both elasticsearch and fluentd have an address; set sink to one of them" -}}
{{- end -}}

{{- if and .Values.state.hostPath (not $daemonSet) -}}
  {{- fail "state.hostPath is for a DaemonSet, whose pods stay on their nodes; a Deployment takes state.existingClaim" -}}
{{- end -}}
{{- if and .Values.state.existingClaim (or $daemonSet (gt (int .Values.replicas) 1)) -}}
  {{- fail "state.existingClaim serves one pod: set kind: Deployment and replicas: 1" -}}
{{- end -}}
{{- $strategy := .Values.updateStrategy | default dict -}}
{{- if and .Values.state.existingClaim $strategy (ne (toString $strategy.type) "Recreate") -}}
  {{- fail "two pods cannot share state.existingClaim: leave updateStrategy empty, which makes it Recreate" -}}
{{- end -}}
{{- if and .Values.state.hostPath (not (has (dig "rollingUpdate" "maxSurge" 0 $strategy | toString) (list "0" "0%"))) -}}
  {{- fail "two pods cannot share state.hostPath: leave updateStrategy.rollingUpdate.maxSurge at 0" -}}
{{- end -}}

{{- range .Values.env -}}
  {{- if and .value (regexMatch "^SLOWLOG_.*(PASSWORD|API_KEY|SHARED_KEY)$" .name) (not (regexMatch "^\\$\\(\\w+\\)$" (toString .value))) -}}
    {{- fail (printf "env gives %s a value, which would appear in the manifest; use valueFrom.secretKeyRef" .name) -}}
  {{- end -}}
  {{- if eq .name "SLOWLOG_INSTANCES" -}}
    {{- fail "env cannot set SLOWLOG_INSTANCES: list them in instances, from which the Lease and RBAC follow" -}}
  {{- end -}}
{{- end -}}
{{- end -}}
