"""A workflow, served to an agent over MCP.

`server` speaks the protocol, `tools` says what the agent may ask, and `replies` what it is told.
`shortening` keeps that small. `served_run` does the server's own part of one run.
"""
