"""What is billed, as pure functions: no SQL, no I/O and no clock."""
