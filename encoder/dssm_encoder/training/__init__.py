"""Training and export: the only part of the project that imports torch."""
