"""Workflow files for tests."""

import json
from textwrap import dedent

from fsm.adapters import load_workflow

# Uses every key, so that a variation of it varies something of each sort.
EVERYTHING = """\
name: report
policy:
  mode: ulw
  max_attempts: 4
  wait: 0.5
  max_wait: 5m
  revise_yellow: true
  expert_review_after: 6
  verify_budget: 7
  review_budget: 8
  green_from: 75
  yellow_from: 55
  max_parallel: 2
  recipes:
    invalid_input:
      retries: 2
      next_approach: true
      waits: false
      tactics: [constrain]
      signal: INPUT_REQUIRED
      to: team_lead
rules:
  - name: busy
    kind: transient
    match: licen[cs]e server
stages:
  - name: research
    run: ./research.sh
    output: notes.md
    timeout: 90s
    max_attempts: 5
    approaches: [wide, deep]
    verify:
      - grep -q Assumptions
      - sections: [Summary, Sources]
    rate: ./rate.sh
    forks:
      - name: french
        run: ./translate.sh
        alternative: cat
    reviews:
      - name: facts
        run: ./facts.sh
        alternative: ./review.sh
        second_opinion: ./other.sh
    fallbacks:
      - name: cached
        run: cat cache.md
        impact: high
    rollback:
      to: gate
      score_below: 30
      failures_above: 2
      on_timeout: true
    alternative:
      if_failed: [research]
      stages:
        - name: ask
          run: ./ask.sh
  - name: build
    tasks:
      - name: text
        run: ./text.sh
        assignees: [writer]
      - name: charts
        run: ./charts.sh
        needs: [text]
        critical: false
  - name: publish
    run: ./publish.sh
    idempotent: false
    approval: before
"""


def written(folder, content, name="flow.yaml"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    return path


def workflow_of(folder, *stages, **policy):
    """Loads a file with these stages, which are named s1, s2... unless they say otherwise."""
    named = [{"name": f"s{number}"} | stage for number, stage in enumerate(stages, 1)]
    content = {"name": "flow", "policy": {"wait": 0} | policy, "stages": named}
    return load_workflow(written(folder, json.dumps(content), "flow.json"))
