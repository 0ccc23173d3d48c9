"""The share of jobs that end right with no person, under faults. docs/recovery.md is its page."""
