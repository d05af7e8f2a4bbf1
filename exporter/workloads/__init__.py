"""Requests, owners, GPU slices and OOM kills. Pure rules."""
