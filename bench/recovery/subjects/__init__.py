"""One file for each subject, with its `default`, `advised` and `raised` settings.

A line is marked `# recovery` if a program that never met a fault would lack it, or would have it
shorter. Imports are not marked. A peer's `raised` is its `advised` with other numbers.
"""
