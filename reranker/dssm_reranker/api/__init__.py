"""The Python API: a method or function for each command. docs/python.md is its manual.

Each call checks and converts its arguments, and leaves the work to a lower layer. Modules that are slow to load are
imported inside the calls that need them, so that a command such as `disable` starts quickly.
"""
