"""What operators call. The command line calls nothing else of this package."""
