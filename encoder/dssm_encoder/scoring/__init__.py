"""How BM25 and the other signals become one score."""
