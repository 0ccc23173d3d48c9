"""What people see of a run or a store: its state, transitions, reports, diagrams and replays.

Begin with `view`. A `View` reads a run's log from a `source`, and gives each fact that the other
modules work out:

    state, escalation, options, doubts      where the run stands, and what it needs
    transitions, history, outages, records  what each stage, task and item went through
    calls, answers, printed                 what its handlers did, and what people said

`story` puts a part's history and calls in order, and `reports` and `diagrams` only format these.
`overview` is the view of a whole store, with `finding` for its runs and `store` for its workers and
services. `watching` follows a live run, and `replay` decides one again.
"""
