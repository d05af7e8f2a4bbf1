#!/bin/sh
# Create the read-only identity in a hosted cluster, and print a kubeconfig for it.
set -eu

admin=${1:?usage: create-reader.sh GUEST-ADMIN-KUBECONFIG}
guest() { kubectl --kubeconfig "$admin" --namespace hypershift-exporter "$@"; }

guest apply --filename "$(dirname "$0")/reader.yaml" >&2
guest wait secret/reader-token --for 'jsonpath={.data.token}' --timeout 60s >&2
token=$(guest get secret/reader-token --output 'go-template={{base64decode .data.token}}')
cluster=$(guest config view --minify --flatten --output 'jsonpath={.clusters[0].cluster}')

cat <<KUBECONFIG
apiVersion: v1
kind: Config
current-context: reader
contexts: [{name: reader, context: {cluster: guest, user: reader}}]
clusters: [{name: guest, cluster: $cluster}]
users: [{name: reader, user: {token: "$token"}}]
KUBECONFIG
