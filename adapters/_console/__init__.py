"""`fsm serve`: a local web console on a store. It imports no workflow, and only records answers.

`server` listens, `guard` lets a request in, and `app` routes it. `inbox`, `overview` and
`run_pages` read, and `answering` writes. `offers` words the answers that fit, and `staleness` says
whether a form still fits its run. `site` renders the templates, in the style of the HTML report.

A page shows 200,000 characters of an output. A diff shows 100 kB of one file and 1 MB in all, and
cuts the largest files first; the list of files is always whole. A form takes 8 MB. It keeps what
was written when an answer is refused or the console stops, and a double click is recorded once.
A confirmation comes from trying the answer on a copy of the run. Git runs with no hook or filter.
"""
