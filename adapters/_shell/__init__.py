"""Shell commands as handlers.

`handlers` says what a command's exit code and output mean in each role.
`failing_tests` knows the reports of make and pytest.
`process` runs one and ends it, and `guard` ends it if the driver dies.
`notifier` is a command that is notified of an escalation.
`printing` emits what a command prints.
`context` and `context_file` give it its attempt.
`output_file` keeps the file that it declares as its output, which `paths` finds. `sharing` and
`locks` keep other runs away from that file, and `edits` reads a person's changes to it.

In a workspace, `folder` says which worktree a handler is in. `leftovers` ends what a command has
left running.
"""
