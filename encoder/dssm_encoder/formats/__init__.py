"""What is stored: bundles, vectors and checkpoints."""
