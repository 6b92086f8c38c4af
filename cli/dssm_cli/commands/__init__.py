"""Each command parses its options, calls the API, and hands the result to a view."""
