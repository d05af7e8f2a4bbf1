"""The sample fleet: its objects as a dump, and its made-up past."""

SAMPLE_LABELS = ("team",)
