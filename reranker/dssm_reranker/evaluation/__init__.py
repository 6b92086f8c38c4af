"""Scores rankings against judgments, and compares them."""
