"""Guards a session of Claude Code or Codex from inside, through its hooks.

Each event is a new process. `protocol` reads it and words the reply, and `guard` decides.

A tool call must be quick however long the session is, so it loads neither the workflow nor the run.
It needs only the `session`'s small file, with which `calls` asks the watchdog and `use` reads the
transcript on from where it last stopped. `protected` says which calls only a person may make.

A prompt, the end of a turn, or a call that halts the agent goes to `runs`, which moves the run on.
`settings` installs the hooks.
"""
