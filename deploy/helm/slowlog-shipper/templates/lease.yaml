{{- /*
Both start empty, and the daemon fills them in; an upgrade leaves that alone. They are made here
so that they go with the release, and because the right to create a ConfigMap covers every name.
*/}}
{{- if (include "slowlog-shipper.plan" . | fromJson).lease }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "slowlog-shipper.metadata" (list . nil) | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slowlog-shipper.metadata" (list . nil) | nindent 2 }}
{{- end }}
