"""Builds search requests, and runs them."""
