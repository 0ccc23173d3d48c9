"""A workflow, served to an agent over MCP.

`server` speaks the protocol, `tools` says what the agent may ask, and `replies` what it is told.
`shortening` keeps that small.

The server's own work (gates, stages that have a handler, and waits) goes on in the background, so
a slow gate outlasts a client's timeout for one call. If the server is killed during a gate, the
agent's output is kept for the gate's next try. If stdin closes, or SIGTERM or SIGINT arrives, its
work is interrupted and spends nothing, but work with `idempotent: false` is `OUTCOME_UNKNOWN`. The
agent's work that passes its `timeout` has timed out as of the next call other than `status`, and a
late result is dropped.
"""
