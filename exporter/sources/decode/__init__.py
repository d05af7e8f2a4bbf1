"""From Kubernetes JSON to records, decoding only the fields that are used."""
