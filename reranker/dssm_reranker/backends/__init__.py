"""The ways in which a cluster can rerank. Operations ask one interface for all that differs between them."""
