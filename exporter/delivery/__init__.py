"""Gets what is due to where it is collected. It owns what was sent, and never what is charged."""
