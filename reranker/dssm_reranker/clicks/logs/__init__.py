"""Reads each format of log into one table of events."""
