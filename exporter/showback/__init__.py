"""Who held the capacity: recording that, splitting each invoice by it, and margins. No bill depends on it."""
