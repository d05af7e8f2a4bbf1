"""What can be asked of a ledger. Commands, the API and pages all ask through these."""
