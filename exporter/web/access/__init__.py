"""Who may connect, who a request is from, and what they may see."""
