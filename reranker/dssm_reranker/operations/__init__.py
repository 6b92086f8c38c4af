"""The commands that change, or report, what is deployed."""
