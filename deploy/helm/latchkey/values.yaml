# Your build of deploy/docker/Dockerfile.
image:
  repository: latchkey
  tag: v1.0.0
  pullPolicy: IfNotPresent
  pullSecrets: []

voters:
  # To change this on a running cluster, follow docs/kubernetes.md.
  replicas: 3
  storage: {size: 40Gi, className: ""}
  # No CPU limit: a throttled node misses heartbeats, and holds up every write.
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  # GOMEMLIMIT. Keep it at about half of the limit on memory.
  heap: 1GiB
  # No two voters share a value of this label. Empty it to try Latchkey on fewer machines.
  apart: kubernetes.io/hostname
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# They serve clients behind a Service of their own, and never vote. The keys are those of the voters.
followers:
  replicas: 0
  storage: {size: 40Gi, className: ""}
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  heap: 1GiB
  apart: ""
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# Serves etcd's API on port 2379.
etcd:
  enabled: false

# A Secret of yours, with the keys cluster.secret and admin.token, and metrics.token for the
# ServiceMonitor. Without it the chart makes one, and reads it back at each upgrade. `helm template`
# and Argo CD cannot read it back, so with them name a Secret, and choose another tls.source.
existingSecret: ""

# Further entries of auth.tokens. A token_file names a key of the Secret.
tokens: []
#  - {name: kube-apiserver-etcd-client}

tls:
  # chart:        the chart keeps an authority, and each `helm upgrade` renews the certificate for two years.
  # cert-manager: the issuer below issues and renews it.
  # secret:       you keep tls.crt, tls.key and ca.crt in the Secret below.
  # none:         tokens travel in the clear, unless a mesh encrypts them.
  source: chart
  issuerRef: {}
  secretName: ""
  # Further DNS names or IP addresses for the certificate, such as a load balancer's.
  names: []
  # A Secret whose ca.crt vouches for clients. Whoever it signs for can take any token's name.
  clientCASecret: ""

# The archive. It is off until `to` or `claim` is set.
backup:
  to: "" # s3://bucket/path
  # In place of `to`: a claim that all pods can mount.
  claim: ""
  recipients: []
  plaintext: false
  keep: 7d
  # A Secret with variables such as AWS_ACCESS_KEY_ID.
  envSecret: ""

serviceMonitor:
  enabled: false
  interval: 15s
  # What its token may read. It sees the quotas only of prefixes within this, and with "" all.
  prefix: nothing/
  labels: {}

# Further settings, as in a config file. They win over the chart's.
config:
  log: {format: json}

# Runs no node, but a pod in which to restore a backup into the first voter's volume.
restoring: false

clusterDomain: cluster.local
serviceAccountName: ""
