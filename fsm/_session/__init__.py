"""The life of one run: opening it, recovering lost work, and taking in notes and reports."""
