"""Script mode: Python encodes, and a stored script rescores."""
