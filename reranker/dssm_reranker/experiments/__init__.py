"""Online experiments: their arms, their analysis and their size."""
