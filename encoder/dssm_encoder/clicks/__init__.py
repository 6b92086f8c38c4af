"""What users clicked, as searches read it: by query, by document key and by context."""
