"""Coding agents as handlers.

`handler` is what a workflow holds, and `briefing` writes what the agent is told. `session` starts
or resumes the program, follows its events and says how it ended.

To add an agent, write a `Program` in a file like `claude`, and name it in `handler.PROGRAMS`.
"""

from .handler import PROGRAMS, Agent

__all__ = ["PROGRAMS", "Agent"]
