# Each setting of the daemon is a value of the same name in camel case: maxFetch is MAX_FETCH.
# A secret or a certificate is a key of an existing Secret in the release's namespace, named by a
# value that ends in Secret: passwordSecret: {name: redis-auth, key: password}.

# What to read, by instance name. Left empty, it is the pods labelled
# app.kubernetes.io/name=redis in the release's namespace.
instances: {}
#  cache:                                # pods, each polled from its own node
#    podSelector: app=redis-cache
#    podNamespace: cache                 # default: the release's
#    passwordSecret: {name: cache-auth, key: password}
#    index: redis-cache-%Y.%m
#  sessions:                             # polled by one pod, the holder of the Lease
#    url: rediss://sessions.example.com:6380
#    caSecret: {name: sessions-tls, key: ca.crt}
#    redact: keys
#    labels: {team: Site Reliability}
#  local: {hostPort: 6379}               # Redis on each node's own IP

# Settings for every instance that has none of its own, such as interval, labels or
# passwordSecret. An instance opts out of a Secret with false.
instanceDefaults: {}

# Records go to the sink whose address is set, or else to stdout. Name one if both are set.
sink: ""
# url (one or a list), cloudId, username, passwordSecret, apiKeySecret, pipeline, template,
# caSecret, certSecret, keySecret, serverName
elasticsearch: {}
# url or hostPort, sharedKeySecret, username, passwordSecret,
# caSecret, certSecret, keySecret, serverName
fluentd: {}

tag: redis.slowlog
format: ecs
envelope: ""
logLevel: info
logFormat: json

# The bound on undelivered records. The emptyDir's limit follows it.
queueSize: 256Mi

# Cursors and the queue are in an emptyDir, which ends with the pod, unless one of these is set.
state:
  # A folder on each node, for a DaemonSet. The release gets a folder of its own inside it.
  # Pod Security allows this only at the level privileged.
  hostPath: ""
  # Any image with chown, to hand that folder to the pod's user.
  chownImage: docker.io/library/busybox:1.37
  # A PersistentVolumeClaim, for a Deployment of one replica.
  existingClaim: ""

# DaemonSet, or Deployment, whose selectors cover every node.
kind: DaemonSet
# For a Deployment. One replica polls, and the others stand by.
replicas: 1
# Left empty, a DaemonSet replaces a tenth of its pods at a time.
updateStrategy: {}

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: slowlog-shipper
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true

# GOMEMLIMIT is set to four fifths of the memory limit.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}

nodeSelector:
  kubernetes.io/os: linux
# Unset, a DaemonSet tolerates every taint, since Redis often has nodes of its own, and a
# Deployment none, so that it leaves a node that is drained or lost.
tolerations: null
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The last poll and the drain take up to 25 s.
terminationGracePeriodSeconds: 35

# Neither depends on Redis or the sink. The startup probe leaves time to open a large queue.
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 5

# As in a container's spec, so $(NAME) is expanded here. A name that the chart sets is replaced.
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

# Both need the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
