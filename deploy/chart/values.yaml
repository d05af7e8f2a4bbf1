# `enabled` is accepted, for a parent chart's condition. It has no default, which would overrule the parent's tags.

image:
  # No image is published. Build one, push it to your registry and name it here.
  repository: localhost/hypershift-exporter
  # Default: the chart's appVersion. Quote one such as "1.0", which YAML reads as 1.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""

# Each shard serves a share of the hosted clusters, with this many identical pods.
# More than one of either needs ledger.postgresql, unless the ledger is off.
shards: 1
replicas: 1

# Only the HostedClusters of these namespaces, which must exist. Empty: all.
namespaces: []
# true: serve the bill as hypershift_shadow_cluster_vcpus, so that a sum does not add it to the operator's.
# It must be given where a ServiceMonitor is made.
shadow: null
# This management cluster's name, which the ServiceMonitor puts on every series as the label management_cluster.
# Give it wherever one Prometheus or ruler sees several.
managementCluster: ""
# The link to a cluster's page in alerts, such as https://HOST/clusters/{namespace}/{name}. It may also have {id} and {shard}.
# Empty: the console's page of the cluster if its Ingress or Route has a host, and otherwise none.
clusterUrl: ""
# join: bill by live Nodes. status: bill as the HyperShift operator does.
count: join
# Whose pods, volume claims, Services and ResourceClaims to read: all, management, guests or none.
workloads: all
# Labels that say whose a workload is, such as team. Each is taken from the pod, else from its Namespace.
allocationLabels: []
# Ask the EC2 API of this region for instance sizes.
ec2Region: ""
# true: do not check the bills against Cluster API's Machines, and take no right to them.
noMachines: false
# true: check the bills against EC2's instances. Give credentials in serviceAccount.annotations or extraEnv.
ec2Inventory: false
# A role to assume for that, such as arn:aws:iam::{aws_account}:role/NAME. Empty: list the credentials' own account.
ec2Role: ""
# How long a machine that comes or goes may run without being billed, such as 90m. Empty: the exporter's default.
transitionLimit: ""
# The most memory for one guest's workloads, and for those of all guests, such as 64Mi. Empty: the exporter's default.
maxGuestMemory: ""
maxWorkloadMemory: ""
logLevel: info
logFormat: json

guests:
  # false: read no Secret and no guest, and bill from status. Machines and EC2 still check that bill.
  enabled: true
  # With neither secret nor server, the exporter reads each cluster's ADMIN kubeconfig, and connects to the Service
  # kube-apiserver of its control plane.
  #
  # [NAMESPACE/]NAME of the Secret with each guest's kubeconfig, as a template over {namespace}, {name}, {id}
  # and {control_plane_namespace}. If only this is set, the address is the one in that kubeconfig.
  # Either NAME is the same for all guests, or NAMESPACE is one that holds only these Secrets.
  secret: ""
  # Each guest's address, as such a template; {service_port} is that Service's port.
  server: ""
  # An HTTP proxy for all guests: its URL or, if that has a password, a Secret with the URL.
  proxy:
    url: ""
    secretName: ""
    secretKey: url
  # Poll kubelets for eviction signals. The guest identity needs nodes/proxy, which also allows exec.
  nodeStats: false

ledger:
  enabled: true
  # The HostedCluster label that names its account. Empty: its namespace.
  accountLabel: ""
  # NodePool labels to record usage by. What is not recorded cannot be priced later.
  meterLabels: []
  # true: record the bills, but not what pods hold.
  noShowback: false
  # A Secret with a postgresql:// URL. Without it the ledger is a SQLite file on the volume.
  postgresql:
    secretName: ""
    secretKey: url
  # The claim is kept when the release is uninstalled.
  volume:
    size: 10Gi
    # Empty: the cluster's default.
    storageClass: ""
    existingClaim: ""

# The price file, which adds money to the pages and metrics. A change is picked up without a restart.
prices:
  # Its text: `content: |`, or --set-file prices.content=prices.yaml.
  content: ""
  # Or a ConfigMap of yours that holds it.
  configMapName: ""
  configMapKey: prices.yaml

# Send usage to marketplaces and invoices to Stripe, as the price file says. It needs prices, and shadow=false.
delivery:
  enabled: false
  # A Secret whose keys are the destinations' variables, such as STRIPE_API_KEY. Empty: the pod's identity.
  secretName: ""

# A CronJob that closes last month. It needs prices.
close:
  enabled: false
  # In UTC. A run does nothing before the month is due, and closes it only once.
  schedule: "17 6 * * *"
  # How long after its end a month is due, at most 27d.
  after: 3d
  # true: bill what is known, and carry the exceptions into the next month.
  deferGaps: false
  # true: refuse for warnings too.
  strict: false
  statements:
    # A volume claim of yours, for each account's statement of the closed month. Empty: none is written.
    existingClaim: ""
    # Of html, csv, json, focus and table.
    formats: [html]

# A CronJob that copies the ledger, from SQLite or PostgreSQL, to a dated SQLite file.
backup:
  enabled: false
  # In UTC.
  schedule: "17 8 * * *"
  keep: 14
  # Required: a volume claim of yours, on storage that would outlive the ledger's.
  existingClaim: ""

# The pods of close and backup.
jobs:
  # A run is ended after this, also one that still waits for its node or volume.
  timeout: 1h
  resources:
    requests:
      cpu: 50m
      memory: 256Mi
    limits:
      memory: 1Gi
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# The ledger's pages and API for all shards, in pods that can read nothing in any cluster. It needs PostgreSQL.
console:
  enabled: false
  replicas: 1
  # A Secret with the URL of a role that may only SELECT. Empty: ledger.postgresql.
  postgresql:
    secretName: ""
    secretKey: url
  # Sign in with OpenID Connect. A customer sees the accounts whose `viewers`, in the price file, have a group of theirs.
  oidc: &oidc
    # Exactly as the issuer calls itself.
    issuer: ""
    clientId: ""
    # Other clients whose tokens are admitted, such as a script's.
    extraAudiences: []
    # These groups see every account.
    staffGroups: []
    # The claim of the ID token that lists a user's groups.
    groupsClaim: groups
    # The issuer's CA as PEM, in place of the system's: --set-file console.oidc.ca=ca.crt.
    ca: ""
    # oauth2-proxy, which signs browsers in.
    proxy:
      # A Secret with client-secret and cookie-secret. Empty: no proxy runs, and only bearer tokens get in.
      secretName: ""
      # Add what your issuer wants for the groups, often `groups`. offline_access asks for a refresh token.
      scopes: [openid, email, profile, offline_access]
      # `login` makes the issuer ask who it is each time. With "" it may not, so nobody can switch user.
      prompt: login
      # Tokens of this age are refreshed with the next request. It must be well below the life of an ID token.
      refresh: 1m
      image: quay.io/oauth2-proxy/oauth2-proxy:v7.15.1
      resources:
        requests:
          cpu: 10m
          memory: 32Mi
        limits:
          memory: 256Mi
      extraArgs: []
      extraEnv: []
  # true: admit Kubernetes tokens beside oidc.
  kubernetesTokens: false
  # A Secret with a token that opens every account. Empty, and without oidc: authToken, or else Kubernetes tokens.
  authToken:
    secretName: ""
    secretKey: token
  # true: with no token, ask nobody to sign in, because a proxy signs people in.
  allowAnonymous: false
  tls:
    # For the pods themselves, as for the exporter's. true, false, or auto: on, unless an Ingress leads here and
    # there is no secretName.
    enabled: auto
    secretName: ""
  service:
    port: 8080
    targetPort: ""
    annotations: {}
  networkPolicy:
    # Empty: anybody with an Ingress, OpenShift's routers with a Route, and otherwise nobody.
    from: []
  ingress:
    enabled: false
    className: ""
    host: ""
    # Under any other path, the controller must strip that prefix.
    path: /
    pathType: Prefix
    tlsSecretName: ""
    # true: do without tlsSecretName, because TLS ends before the controller.
    allowHttp: false
    annotations: {}
  # OpenShift's router ends TLS, and encrypts again on the way to the pods.
  route:
    enabled: false
    # Empty: the router chooses.
    host: ""
    # The CA of console.tls.secretName, as PEM. Not needed for OpenShift's service CA.
    destinationCACertificate: ""
    annotations: {}
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi
  podLabels: {}
  podAnnotations: {}
  extraContainers: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

tls:
  # false: tokens and figures cross the pod network in the clear.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt. Empty: one from OpenShift's service CA, and elsewhere a self-signed one.
  secretName: ""
authToken:
  # A Secret with one bearer token for people and Prometheus. Empty: each signs in with a Kubernetes token.
  secretName: ""
  secretKey: token
# As console.oidc, for the exporter's own pages, and beside the tokens above. The proxy is the Service's port sign-in, 4180.
oidc: *oidc
# true: ask nobody to sign in. Whatever reaches the pod then sees every account.
allowAnonymous: false

service:
  port: 8080
  # The name of a port in extraContainers, to send clients through that sidecar.
  targetPort: ""
  annotations: {}

networkPolicy:
  # For the console's pods too.
  enabled: true
  # Who may connect to the exporter. `kubectl port-forward` and the kubelet's probes always can.
  from:
    - namespaceSelector:
        matchLabels: {network.openshift.io/policy-group: monitoring}
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent, vmagent]}

# The API group of the ServiceMonitor and the PrometheusRule. ROSA's is monitoring.rhobs.
monitoringApiGroup: monitoring.coreos.com

serviceMonitor:
  # true, false, or auto: where its CRD is installed.
  enabled: auto
  labels: {}
  interval: 30s
  # Empty: 20s, or the interval if that is shorter.
  scrapeTimeout: ""
  # Empty: trust the certificate's CA, and expect the name SERVICE.NAMESPACE.svc.
  tlsConfig: {}
  metricRelabelings: []

prometheusRule:
  # true, false, or auto: where its CRD is installed.
  enabled: auto
  labels: {}
  disabledAlerts: []
  # Where you publish docs/alerts.md. Each alert then gets a runbook_url.
  runbookUrl: ""
  # Alert if a month is open this long after its end, such as 7d, and for exceptions that will block it.
  # Empty: two days more than close.after with close.enabled, and otherwise never.
  closeWithin: ""
  # Alert if the last backup is older than this. Empty: 2d with backup.enabled, and otherwise never.
  backupWithin: ""

dashboards:
  enabled: true
  # Empty: the release's namespace.
  namespace: ""
  # What Grafana's sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

# true, false, or auto: where the OpenShift API is served. OpenShift assigns user IDs and certificates itself.
openshift: auto
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    # At 500 clusters the exporter itself takes 450Mi, or 768Mi with maxWorkloadMemory full.
    # The processes that read the ledger take turns in what is left.
    memory: 1280Mi
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Sidecars. One with no securityContext gets the exporter's.
extraContainers: []

# For the options of `hypershift-exporter serve` that have no value of their own.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
