"""The join, instance sizes and findings. Pure rules."""
