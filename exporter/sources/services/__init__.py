"""Services other than Kubernetes: EC2 for instance sizes, and stores of metrics for past bills."""
