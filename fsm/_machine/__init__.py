"""The machine. Nothing here has I/O, a clock or randomness."""
