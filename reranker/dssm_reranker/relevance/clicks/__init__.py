"""Turns a log into judgments."""
