"""Each question that commands, the API and pages ask, with its options and formats. It prints nothing."""
