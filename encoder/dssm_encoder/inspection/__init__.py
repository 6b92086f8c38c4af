"""Ways to look into a model: which words made a match, and what is near a text."""
