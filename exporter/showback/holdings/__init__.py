"""What workloads hold over time, which showback and margins are made from. No bill depends on it."""
