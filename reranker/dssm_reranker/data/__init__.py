"""The files that a team brings: tables, judgments and pairs."""
