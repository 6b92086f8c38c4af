"""A deployment's record and its transitions, its members, and the model registry."""
