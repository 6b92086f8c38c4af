"""The one job that keeps a ranking fresh: it refreshes the clicks, and trains new towers when those are due."""
