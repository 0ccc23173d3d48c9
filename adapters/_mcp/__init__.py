"""A workflow, served to an agent over MCP.

`server` speaks the protocol, `tools` says what the agent may ask, and `standing` what it is told.
A `post` does the server's own part of one run, and a `shift` is its dealings with the store.
"""
