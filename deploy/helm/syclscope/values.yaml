image:
  # Required: where you pushed the image of deploy/container/Containerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Directories on each node.
hostPaths:
  # The socket and the journals.
  run: /run/syclscope
  # libsyclscope.so, for workloads. Its file system must not be noexec.
  library: /opt/syclscope/lib
  data: /var/lib/syclscope

# Before Linux 6.15 the kernel tells exit statuses only to the node's own network namespace. Without it, the
# metrics port is the pod's alone, and on such a kernel a killed process is shown as abrupt.
hostNetwork: true
metricsPort: 9469
# A Secret with `token`, `tls.pem` (a key and its certificate, for the name "syclscope") and `ca.crt`. A scraper needs
# the token to see processes. If this is empty the chart makes one, and keeps it through upgrades. Tools that run
# `helm template`, such as Argo CD, cannot keep it, and would restart the collectors at each sync.
metricsSecretName: ""

# The collector's TOML file. The chart sets listen, data_dir and the three keys of metrics.
config: ""
# A Secret to mount at /etc/syclscope/secret, for the files that config names.
secretName: ""
# More variables for the collector, such as OTEL_EXPORTER_OTLP_ENDPOINT, as in a pod's env.
env: []

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  # With Intel's device plugin and its monitoring resource, this opens the GPUs to the collector:
  # limits:
  #   gpu.intel.com/monitoring: 1

nodeSelector:
  kubernetes.io/os: linux
  kubernetes.io/arch: amd64
# GPU nodes are usually tainted, each cluster in its own way. Choose nodes with nodeSelector.
tolerations:
  - operator: Exists
priorityClassName: ""

# These two need the Prometheus Operator. With `auto` they are made if the cluster has it; `true` and `false` decide.
# Give them the labels that your Prometheus selects by.
podMonitor:
  enabled: auto
  interval: 15s
  labels: {}
rules:
  enabled: auto
  labels: {}
