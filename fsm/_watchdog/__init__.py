"""Watches an agent's tool calls for the signs of being stuck.

`detector` and `loops` hold the rules and do no I/O. `watchdog` adds a lock, the host's probes and
the attempt's log.
"""
