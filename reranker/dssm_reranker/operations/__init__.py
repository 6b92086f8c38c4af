"""The operations that change, or report, what is deployed."""
