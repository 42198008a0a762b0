# The operator's settings file. A change restarts the pods. The chart fills in `namespace`, `lease`,
# `alerts.tokenFile` and `caFile`. For example:
#   config:
#     prometheus: {url: "http://prometheus-operated.monitoring:9090"}
#     models:
#       default:
#         provider: openai-compatible
#         baseUrl: https://models.example.com/v1
#         model: name
#         apiKeyFile: /etc/inquest/secrets/model/key
#     datastores:
#       cache: {type: redis, address: redis.shop, user: inquest, passwordFile: /etc/inquest/secrets/cache/password}
#     access:
#       shop: {datastores: [cache]}
config: {}

# Existing Secrets. Each key appears as /etc/inquest/secrets/<name>/<key>.
secrets: []

image:
  # `make image` builds it; push it to a registry that the cluster can reach.
  repository: inquest
  # Default: the chart's appVersion.
  tag: ""
  # sha256:…; takes the tag's place.
  digest: ""
  pullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# One replica leads; the other takes over, and receives alerts meanwhile.
replicas: 2

alerts:
  # Serve POST /alerts behind a bearer token.
  enabled: true
  # A Secret with the key `token`, in place of a generated one. Set it where the chart is rendered
  # without a cluster (Argo CD, `helm template`), or each render makes a new token.
  existingSecret: ""

# A private CA that every client trusts, beside the public ones. Name a ConfigMap or a Secret.
ca:
  configMap: ""
  secret: ""
  key: ca.crt

proxy:
  url: ""
  # Hosts to reach directly, beside the API server, localhost, .svc and .cluster.local.
  noProxy: []

crds:
  # Install and upgrade the kinds. An uninstall keeps them. Only one release in a cluster can own them.
  install: true

rbac:
  create: true
  # Roles alone: for the release's namespace, `config.watch.namespaces` and those granted in `config.access`.
  # Nodes and other cluster-wide objects are then unreadable.
  namespaced: false
  # Further API groups to read, such as cert-manager.io. The core group and "*" are refused: they hold Secrets.
  extraApiGroups: []
  # Let `view` read Investigations, Runbooks, Triggers and Approvals, and `edit` and `admin` create them.
  # Not with `namespaced`.
  aggregate: true

serviceAccount:
  create: true
  # Default: the release's full name.
  name: ""
  annotations: {}

service:
  port: 8080
  annotations: {}

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Peers that may reach the port: Alertmanager and Prometheus. Empty admits no pod.
  from: []
  # Egress rules. Empty leaves egress open; otherwise cover DNS, the API server, the model and each backend.
  egress: []

# Needs the Prometheus Operator's kinds.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# These two meet the restricted Pod Security level. On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

# For the pod, for Inquest's container, and beside it: a projected token, a CSI volume, or a signing proxy.
extraVolumes: []
extraVolumeMounts: []
extraContainers: []

env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Default: prefer a different node for each replica.
affinity: {}
priorityClassName: ""
