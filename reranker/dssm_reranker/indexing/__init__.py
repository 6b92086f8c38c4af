"""Gets models and vectors into a cluster, and out again."""
