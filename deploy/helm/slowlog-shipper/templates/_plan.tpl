{{/*
What the values come to, as JSON:
  env         variable -> value, in Kubernetes' syntax
  secrets     variable -> the Secret key that is mounted as its file
  namespaces  where pods are watched
  lease       whether some instance is polled by the holder of the Lease
*/}}
{{- define "slowlog-shipper.plan" -}}
{{- include "slowlog-shipper.check" . -}}
{{- $plan := dict "env" dict "secrets" dict "namespaces" list "lease" false -}}
{{- $daemonSet := eq .Values.kind "DaemonSet" -}}

{{- range $key, $value := pick .Values "sink" "tag" "format" "envelope" "logLevel" "logFormat" "queueSize" -}}
  {{- if $value }}{{ include "slowlog-shipper.settings" (list $plan "SLOWLOG" (dict $key $value)) }}{{ end -}}
{{- end -}}
{{- include "slowlog-shipper.settings" (list $plan "SLOWLOG_ELASTICSEARCH" .Values.elasticsearch) -}}
{{- include "slowlog-shipper.settings" (list $plan "SLOWLOG_FLUENTD" .Values.fluentd) -}}
{{- include "slowlog-shipper.settings" (list $plan "SLOWLOG_REDIS" .Values.instanceDefaults) -}}

{{- $instances := dict -}}
{{- range $name, $instance := .Values.instances -}}
  {{- /* null removes an instance that an earlier values file gave. */ -}}
  {{- if kindIs "map" $instance }}{{ $_ := set $instances $name (deepCopy $instance) }}{{ end -}}
{{- end -}}
{{- $instances = $instances | default (dict "default" (dict "podSelector" "app.kubernetes.io/name=redis")) -}}
{{- range $name, $instance := $instances -}}
  {{- if $instance.podSelector -}}
    {{- $_ := set $instance "podNamespace" ($instance.podNamespace | default $.Release.Namespace) -}}
    {{- $_ = set $plan "namespaces" (append $plan.namespaces $instance.podNamespace | uniq) -}}
  {{- end -}}
  {{- if $instance.hostPort }}{{ $_ := set $instance "scope" "node" }}{{ end -}}
  {{- $scope := $instance.scope | default (and $daemonSet (not (empty $instance.podSelector)) | ternary "node" "shared") | lower -}}
  {{- /* A claim has one pod at a time, and its own cursors are better than a checkpoint. */ -}}
  {{- if and (eq $scope "shared") (not $.Values.state.existingClaim) }}{{ $_ := set $plan "lease" true }}{{ end -}}
  {{- include "slowlog-shipper.settings" (list $plan (printf "SLOWLOG_REDIS_%s" ($name | upper | replace "-" "_")) $instance) -}}
{{- end -}}

{{- $_ := set $plan.env "SLOWLOG_INSTANCES" (keys $instances | sortAlpha | join ",") -}}
{{- $_ = set $plan.env "SLOWLOG_LISTEN" ":9489" -}}
{{- $_ = set $plan.env "SLOWLOG_STATE_DIR" "/var/lib/slowlog-shipper" -}}
{{- if $plan.lease -}}
  {{- $_ = set $plan.env "SLOWLOG_LEASE" (printf "%s/%s" .Release.Namespace (include "slowlog-shipper.fullname" .)) -}}
{{- end -}}
{{- with dig "limits" "memory" "" (.Values.resources | default dict) -}}
  {{- /* The rest is for the program's own pages, which the runtime does not count. */ -}}
  {{- $_ = set $plan.env "GOMEMLIMIT" (div (mul (include "slowlog-shipper.bytes" .) 4) 5 | toString) -}}
{{- end -}}
{{- toJson $plan -}}
{{- end -}}

{{/* Adds a group of values to the plan as variables. Takes (list plan prefix values). */}}
{{- define "slowlog-shipper.settings" -}}
{{- $plan := index . 0 -}}
{{- $prefix := index . 1 -}}
{{- range $key, $value := index . 2 -}}
  {{- $name := printf "%s_%s" $prefix (regexReplaceAll "([A-Z])" $key "_${1}" | upper) -}}
  {{- if kindIs "invalid" $value -}}
  {{- else if hasSuffix "Secret" $key -}}
    {{- $name = printf "%s_FILE" (trimSuffix "_SECRET" $name) -}}
    {{- $_ := set $plan.env $name "" -}}
    {{- if $value -}}
      {{- $_ = set $plan.secrets $name $value -}}
      {{- $_ = set $plan.env $name (printf "/etc/slowlog-shipper/%s" $name) -}}
    {{- end -}}
  {{- else if eq $key "hostPort" -}}
    {{- /* The brackets are for IPv6, and do an IPv4 address no harm. */ -}}
    {{- $_ := set $plan.env (printf "%s_URL" $prefix) (printf "[$(NODE_IP)]:%d" (int $value)) -}}
  {{- else -}}
    {{- if kindIs "map" $value -}}
      {{- $pairs := list -}}
      {{- range $label, $text := $value }}{{ $pairs = append $pairs (printf "%s=%s" $label $text) }}{{ end -}}
      {{- $value = $pairs -}}
    {{- end -}}
    {{- $text := kindIs "slice" $value | ternary (join "," $value) (include "slowlog-shipper.text" $value) -}}
    {{- if and (eq $key "url") (contains "@" $text) -}}
      {{- fail (printf "the url for %s holds credentials, which would appear in the manifest; use username and passwordSecret" $name) -}}
    {{- end -}}
    {{- /* The kubelet expands $(NAME), and turns $$ into $. */ -}}
    {{- $_ := set $plan.env $name (replace "$" "$$" $text) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
