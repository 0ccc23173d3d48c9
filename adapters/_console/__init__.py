"""`fsm serve`: a local web console on a store. It imports no workflow, and only records answers.

`server` listens, `guard` lets a request in, and `app` routes it. `listings`, `overview` and
`run_pages` read, and `answering` writes. `offers` words the answers that fit. `site` has what they
all share, and renders the templates in this folder, in the style of the HTML report.
"""
