apiVersion: v2
name: hypershift-exporter
description: Prometheus exporter and billing aggregator for HyperShift hosted clusters
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [hypershift, prometheus, billing]
