"""Reads the runs that other tools recorded, and shows them to the watchdog."""
