"""The pages that show what the ledger has recorded. They need no Fleet, so `serve` and `console` both have them."""
