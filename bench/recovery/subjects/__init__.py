"""One file for each subject, with its `default`, `advised` and `raised` settings.

A line is marked `# recovery` if a program that never met a fault would lack it, or would have it
shorter. Imports are not marked. `raised` is `advised` with other numbers, so it has the same lines.
"""
