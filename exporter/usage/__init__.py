"""Resolves the ledger's facts into one quantity and quality for each instant. It knows no prices."""
