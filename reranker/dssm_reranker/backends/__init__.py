"""The ways in which a cluster can rerank. Commands ask one interface for all that differs between them."""
