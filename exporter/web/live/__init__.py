"""The pages that show the fleet as it is now. Only these need a Fleet."""
