"""The OpenSearch plugin encodes and rescores."""
