"""Reads what users were shown and what they did, from UBI or plain tables, into DuckDB."""
