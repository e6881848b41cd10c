"""docs/numerics.md in NumPy. Change it from that page alone, never from `src/`."""
