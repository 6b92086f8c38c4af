"""The scoring rule, and ways to look into a score."""
