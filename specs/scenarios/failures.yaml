# The work itself fails: how that is classified, and what follows.

- name: A timeout is tried again on the same approach, with twice the time
  stages:
    ask:
      timeout: 60
      run:
        - {does: timeout, given: {timeout: 60}}
        - {does: timeout, given: {approach: A, tactic: extend_timeout, timeout: 120, key: same}}
        - {gives: an answer, given: {approach: A, tactic: alternative_invocation, timeout: 120}}
      verify:
        sane: [{pass: true, given: {timeout: 60}}]
  rules: {ask: [retry_after_wait, retry_after_wait, passed]}
  waits: {ask: [2, 8]}
  ends: done

- name: A transient failure gets two retries, and nothing waits after the last
  stages:
    fetch: [{error: "503 Server Error: Service Unavailable", times: 3}]
  rules: {fetch: [retry_after_wait, retry_after_wait, attempts_spent]}
  waits: {fetch: [2, 8]}
  ends: blocked
  escalation: {kind: transient, signal: ATTEMPTS_EXHAUSTED, to: team_lead}

- name: Waits grow fourfold up to the longest wait
  policy: {max_attempts: 5, wait: 0.1, max_wait: 1}
  stages:
    fetch: [{error: Connection timed out, times: 4}, rows]
  rules: {fetch: [retry_after_wait, retry_after_wait, retry_after_wait, retry_after_wait, passed]}
  waits: {fetch: [0.1, 0.4, 1, 1]}
  ends: done

- name: The error's own hint is obeyed where it is the longer wait
  stages:
    ask:
      - error: "Error code: 429 - Rate limit reached for requests. Please try again in 5s."
      - {raises: transient, retry_after: 1}
      - an answer
  rules: {ask: [retry_after_wait, retry_after_wait, passed]}
  waits: {ask: [5, 8]}
  ends: done

- name: A hint beyond the longest wait makes it a resource failure
  stages:
    ask: [{raises: transient, retry_after: 3600}]
  rules: {ask: [past_limit]}
  ends: escalated
  escalation: {kind: resource, signal: RESOURCE_REQUIRED, to: team_lead}

- name: Spent quota goes to the team lead at once
  stages:
    ask:
      - error: >-
          Error code: 429 - You exceeded your current quota, please check your plan and billing
          details.
  rules: {ask: [past_limit]}
  waits: {}
  ends: escalated
  escalation: {kind: resource, signal: RESOURCE_REQUIRED, to: team_lead}

- name: Bad credentials are never tried again
  stages:
    ask: [{error: "Error code: 401 - Incorrect API key provided"}]
  rules: {ask: [past_limit]}
  ends: escalated
  escalation: {kind: permission, signal: PERMISSION_REQUIRED, to: user}

- name: Missing information goes to the user, who supplies it
  inputs: {topic: tides}
  stages:
    research:
      - error: "400 Bad Request: missing required field 'region'"
      - {gives: findings, given: {tactic: guided, inputs: {topic: tides, region: Wales}}}
  rules: {research: [past_limit]}
  ends: escalated
  escalation: {kind: invalid_input, signal: INPUT_REQUIRED, to: user}
  then:
    - answer: {choice: retry, inputs: {region: Wales}}
      rules: {research: [retried, passed]}
      ends: done

- name: An endpoint that is gone calls for a decision, here to skip
  stages:
    enrich: [{error: "410 Client Error: Gone for url: https://example.com/v1/enrich"}]
    report: [{gives: a plain report, given: {outputs: {enrich: null}}}]
  rules: {enrich: [past_limit]}
  ends: escalated
  escalation: {kind: unrecoverable, signal: DECISION_REQUIRED, to: user}
  then:
    - answer: skip
      rules: {enrich: [skipped], report: [passed]}
      ends: done
      results: {enrich: {outcome: skipped}}

- name: An error that nobody recognises is not retried
  stages:
    work: [{error: boom}]
  rules: {work: [past_limit]}
  ends: escalated
  escalation: {kind: unknown, signal: DECISION_REQUIRED, to: user, reason: {has: boom}}

- name: A result that is not JSON data is an unknown failure
  stages:
    work: [not_json]
  rules: {work: [past_limit]}
  ends: escalated
  escalation: {kind: unknown}

- name: A missing program is asked of the orchestrator
  stages:
    convert: [{error: "bash: line 1: pandoc: command not found"}]
  rules: {convert: [past_limit]}
  ends: escalated
  escalation: {kind: tool_not_found, signal: CAPABILITY_REQUIRED, to: orchestrator}

- name: Logic failures go through the approaches, and then block
  stages:
    write:
      - {raises: logic, given: {approach: A, tactic: null}}
      - {raises: logic, given: {approach: B, tactic: constrain, key: new}}
      - {raises: logic, given: {approach: C, tactic: restructure, history: [logic, logic]}}
    publish: []
  rules: {write: [retry, retry, attempts_spent]}
  waits: {}
  ends: blocked
  escalation: {kind: logic, signal: ATTEMPTS_EXHAUSTED, to: team_lead}
  results: {write: {state: BLOCKED, attempts: 3}, publish: {state: PENDING, attempts: 0}}

- name: A stage sets its own limit and approaches, which wrap round
  stages:
    write:
      max_attempts: 4
      approaches: [essay, questions]
      run:
        - {raises: logic, given: {approach: essay}}
        - {raises: logic, given: {approach: questions}}
        - {raises: logic, given: {approach: essay}}
        - {gives: a text, given: {approach: questions, tactic: restructure}}
  rules: {write: [retry, retry, retry, passed]}
  ends: done

- name: A blip keeps the feedback, and each kind counts its own tactics
  stages:
    write:
      timeout: 30
      max_attempts: 4
      run:
        - draft
        - error: Connection reset by peer
        - {gives: draft, given: {approach: B, tactic: extend_timeout, feedback: add a title}}
        - {gives: titled, given: {approach: C, tactic: restructure, timeout: 60}}
      verify:
        title: [{fail: add a title, times: 2}, pass]
  rules: {write: [retry, retry_after_wait, retry, passed]}
  kinds: {write: [logic, transient, logic]}
  waits: {write: [2]}
  ends: done

- name: A contradiction is reconciled once, and then calls for a design review
  stages:
    merge:
      - raises: contradiction
      - {raises: contradiction, given: {approach: B, tactic: reconcile}}
  rules: {merge: [retry, past_limit]}
  ends: escalated
  escalation: {signal: DESIGN_REVIEW_REQUIRED, to: orchestrator}

- name: A transport failure is retried once, after a wait
  stages:
    call:
      - raises: transient_ipc
      - {raises: transient_ipc, given: {approach: A, tactic: extend_timeout, feedback: ""}}
  rules: {call: [retry_after_wait, past_limit]}
  waits: {call: [2]}
  ends: escalated
  escalation: {signal: RESOURCE_REQUIRED, to: user}

- name: Drift is re-anchored once, and then handed off
  stages:
    act:
      - raises: context_drift
      - {raises: context_drift, given: {approach: A, tactic: reanchor}}
  rules: {act: [retry, past_limit]}
  ends: escalated
  escalation: {signal: HANDOFF, to: orchestrator}

- name: A kind's own limit speaks before the spent attempts
  stages:
    upload: [{raises: logic, times: 2}, {raises: permission}]
  rules: {upload: [retry, retry, past_limit]}
  ends: escalated
  escalation: {signal: PERMISSION_REQUIRED}

- name: A policy can replace a recipe
  policy:
    recipes: {unknown: {retries: 1, next_approach: true, tactics: [restructure], to: team_lead}}
  stages:
    work: [{error: boom}, {error: boom, given: {approach: B, tactic: restructure}}]
  rules: {work: [retry, past_limit]}
  ends: escalated
  escalation: {kind: unknown, to: team_lead}

- name: What an attempt does to its data reaches nobody else
  inputs: {topic: tides}
  stages:
    gather: [{gives: {facts: 3}}]
    write:
      - {raises: logic, tampers: true}
      - {gives: a text, tampers: true, given: {inputs: {topic: tides}, outputs: {gather: {facts: 3}}}}
  rules: {gather: [passed], write: [retry, passed]}
  ends: done
  outputs: {gather: {facts: 3}, write: a text}
