"""The plugin encodes and rescores."""
