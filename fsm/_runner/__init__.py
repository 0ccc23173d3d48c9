"""Runs workflows: gives the machine a clock, a store and handlers to call."""
