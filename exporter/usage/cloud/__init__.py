"""Compares the ledger with a cloud's bill."""
