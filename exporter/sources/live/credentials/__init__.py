"""From a kubeconfig or a pod's ServiceAccount to an endpoint that requests can be sent to."""
