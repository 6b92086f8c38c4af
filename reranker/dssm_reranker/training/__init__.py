"""Trains a model on an index or on pairs, and chooses its weight."""
