"""Reading running clusters through their API servers."""
