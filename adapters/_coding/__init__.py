"""Coding agents as handlers.

`handler` is what a workflow holds, and `briefing` writes what the agent is told. `session` says
when the program is started or resumed, and `start` follows it until it ends.

To add an agent, write a `Program` in a file like `claude`, and name it in `handler.PROGRAMS`.
"""
