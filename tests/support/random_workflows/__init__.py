"""Seeded random workflows, judged by what happened outside the store. Only public names are used.

`shapes` draws a workflow, and `handlers` builds it. Its `tools` change the `world`, which also
makes the trouble. A `trial` drives the run through `lives` that may be killed, while a `person`
answers it, and at its end the `verdict` holds the run against the world.
"""
