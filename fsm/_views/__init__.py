"""What people see of a run: its state, transitions, reports, diagrams and replays.

Begin with `view`. A `View` reads a run's log, and gives each fact that the other modules work out:

    state, escalation, options, doubts      where the run stands, and what it needs
    transitions, history, outages, records  what each stage, task and item went through
    calls, answers, printed                 what its handlers did, and what people said

`story` puts a part's history and calls in order, and `reports` and `diagrams` only format these.
`overview` counts across runs, `watching` follows a live one, and `replay` decides one again.
"""
