"""Client mode: Python scores a window, and the engine applies the scores with plain query DSL."""
