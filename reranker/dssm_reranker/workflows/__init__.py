"""Whole jobs, which join the encoder with indexing, search and relevance."""
