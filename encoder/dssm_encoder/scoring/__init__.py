"""How a cosine and BM25 become one score."""
