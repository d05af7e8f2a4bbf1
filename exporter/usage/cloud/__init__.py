"""Sets the ledger beside a cloud's bill."""
