"""The append-only log: its format, and what it asks of a store."""
