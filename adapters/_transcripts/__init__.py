"""Reads the runs that other tools recorded: their calls for the watchdog, and their use."""
