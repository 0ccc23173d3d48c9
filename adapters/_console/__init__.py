"""`fsm serve`: a local web console on a store. It imports no workflow, and only records answers.

`server` listens, `guard` lets a request in, and `app` routes it to `pages` (which read) or to
`answering` (which writes). `offers` says which answers fit. `site` has what they all share, and
renders the templates in this folder, in the style of the HTML report.
"""
