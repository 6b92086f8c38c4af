"""The whole loop on a dataset, with simulated users."""
