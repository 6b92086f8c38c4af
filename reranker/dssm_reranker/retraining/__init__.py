"""The one scheduled job: read the logs, fit, check, and promote or refuse."""
