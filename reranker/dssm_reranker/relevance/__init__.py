"""Judgments, and what they say about a ranking."""
