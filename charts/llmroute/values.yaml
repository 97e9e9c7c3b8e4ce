image:
  # No image is published: build one with `make image` and push it to your registry.
  repository: localhost/llmroute
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Several need PostgreSQL or no store: see values-ha.yaml.
replicas: 1
# Replaces `replicas` with a HorizontalPodAutoscaler.
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  # Of the CPU request.
  targetCPUPercent: 70
# With several replicas, how many an eviction may take away at once.
disruptionBudget:
  maxUnavailable: 1
# One with no labelSelector spreads this release's pods.
topologySpreadConstraints: []

# Limits who may connect to the pods. Replicas can always reach each other.
networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list admits nobody.
  gatewayFrom:
    - namespaceSelector: {}
  metricsFrom: []

# Serve the routes of this one namespace, under a Role instead of a ClusterRole. Empty means all.
watchNamespace: ""

# On an IPv6 or dual-stack cluster, "[::]".
listenAddress: 0.0.0.0

crd:
  # Only one release in a cluster can own the CRD: turn this off in the others.
  install: true

gateway:
  # When false, llmroute only probes and reports: no Service, and no right to write Secrets.
  enabled: true
  # The address written into each route's generated Secret. Empty means the Service's.
  url: ""
  # How long requests in flight may take to finish when the pod stops.
  drainSeconds: 120
  # Memory for request and response bodies together. Keep the memory limit at three times this.
  maxBufferedMiB: 256
  tls:
    # A kubernetes.io/tls Secret with which to serve HTTPS. A renewal needs no restart.
    secretName: ""
  service:
    type: ClusterIP
    port: 8080
    annotations: {}

# Where jobs wait. Without the gateway there are none, and this is ignored.
queue:
  # SQLite, on a volume that outlives the release. With neither this nor PostgreSQL, jobs are refused.
  persistence:
    enabled: true
    size: 8Gi
    # Empty means the cluster's default. SQLite is not safe on a network file system such as NFS.
    storageClass: ""
    # A ReadWriteOnce claim of your own, in place of the chart's.
    existingClaim: ""
  # Name a Secret that holds a postgres:// URL to use PostgreSQL instead, with no volume.
  postgres:
    secretName: ""
    key: url

# The first two need the Prometheus Operator's CRDs, and the labels that your Prometheus selects.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Name a Secret that holds the URL of a dead man's switch, so that somebody hears if llmroute dies.
heartbeat:
  secretName: ""
  key: url
  interval: 1m

tracing:
  # A collector's OTLP/HTTP address, such as http://otel-collector.monitoring.svc:4318.
  otlpEndpoint: ""

log:
  level: info
  format: json

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 768Mi

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
# On OpenShift, set the user and both groups to null so that the platform can assign them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
