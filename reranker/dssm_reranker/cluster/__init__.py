"""The connection, what differs between engines, and reading indexes and documents."""
