"""Finds what a team's search gets wrong, from its logs and its index."""
