"""Pure functions of a request body: the template, its query text, and whether it can be reranked."""
