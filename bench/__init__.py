"""The benchmark behind docs/performance.md. `python -m bench --help` says how to run it."""
