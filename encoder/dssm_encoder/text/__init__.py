"""From a document's source to the features of its text."""
