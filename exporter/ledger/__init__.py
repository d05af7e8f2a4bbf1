"""The record of billed vCPUs, and the reports made from it. See docs/ledger.md."""
