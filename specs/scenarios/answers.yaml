# A run rests until someone answers it.

- name: Without an answer, running again executes nothing
  stages:
    work: [{error: boom}]
  rules: {work: [past_limit]}
  ends: escalated
  then:
    - {rules: {}, ends: escalated}

- name: A bare retry after logic failures is a whole new round, from the next approach
  stages:
    write:
      - {raises: logic, times: 3}
      - {raises: logic, given: {number: 4, approach: A, tactic: guided, feedback: a logic failure}}
      - {raises: logic, given: {number: 5, approach: B, tactic: constrain}}
      - {gives: a text, given: {number: 6, approach: C}}
  rules: {write: [retry, retry, attempts_spent]}
  ends: blocked
  then:
    - answer: retry
      rules: {write: [retried, retry, retry, passed]}
      ends: done

- name: A retry with a note or with inputs stays on the latest approach
  inputs: {topic: tides}
  stages:
    write:
      max_attempts: 1
      run:
        - raises: logic
        - {raises: logic, given: {approach: A, feedback: "a logic failure\nkeep it short"}}
        - {gives: a text, given: {approach: A, inputs: {topic: tides, words: 200}}}
  rules: {write: [attempts_spent]}
  ends: blocked
  then:
    - answer: {choice: retry, note: keep it short}
      rules: {write: [retried, attempts_spent]}
      ends: blocked
    - answer: {choice: retry, inputs: {words: 200}}
      rules: {write: [retried, passed]}
      ends: done

- name: A retry after an outage keeps the approach, and starts the timeout and waits afresh
  stages:
    fetch:
      timeout: 60
      max_attempts: 2
      run: [timeout, timeout, {does: timeout, given: {approach: A, timeout: 60}}, rows]
  rules: {fetch: [retry_after_wait, attempts_spent]}
  ends: blocked
  then:
    - answer: retry
      rules: {fetch: [retried, retry_after_wait, passed]}
      waits: {fetch: [2]}
      ends: done

- name: A retry renews the gate's budget
  policy: {verify_budget: 2}
  stages:
    write:
      run: [one, two, {gives: three, given: {number: 2, revision: 0}}, four]
      verify: {length: [{fail: a little long, marginal: true, times: 3}, pass]}
  rules: {write: [revise, verify_budget_spent]}
  ends: blocked
  then:
    - {answer: retry, rules: {write: [retried, revise, passed]}, ends: done}

- name: Accept takes the last output that was produced, over the gates
  stages:
    write:
      run: [a rough draft, {raises: resource}]
      verify: {title: [{fail: no title}]}
      reviews: {editor: []}
  rules: {write: [retry, past_limit]}
  ends: escalated
  then:
    - answer: accept
      rules: {write: [accepted]}
      ends: done
      outputs: {write: a rough draft}
      results: {write: {outcome: accepted}}

- name: With nothing produced, accept needs an output, and approve is no answer to a failure
  stages:
    write: [{error: boom}]
  rules: {write: [past_limit]}
  ends: escalated
  then:
    - {answer: accept, refused: no output}
    - {answer: approve, refused: not waiting for an approval}
    - answer: {choice: accept, output: written by hand}
      rules: {write: [accepted]}
      ends: done
      outputs: {write: written by hand}
    - {answer: retry, refused: nothing to answer}

- name: Skip drops even an output that was produced
  stages:
    write: {max_attempts: 1, run: [draft], verify: {title: [false]}}
  rules: {write: [attempts_spent]}
  ends: blocked
  then:
    - {answer: skip, rules: {write: [skipped]}, ends: done, outputs: {write: null}}

- name: Abort is for good
  stages:
    work: [{raises: unrecoverable}]
  rules: {work: [past_limit]}
  ends: escalated
  then:
    - {answer: abort, rules: {work: [aborted]}, ends: aborted, results: {work: {state: BLOCKED}}}
    - {answer: retry, refused: aborted}
    - {answer: abort, refused: aborted}

- name: A run that nobody drives can be aborted, but takes no other answer
  stages:
    work: {run: [interrupt], fallbacks: {template: []}}
  rules: {work: [work_interrupted]}
  ends: running
  then:
    - {answer: skip, refused: no escalation}
    - {answer: abort, rules: {work: [aborted]}, ends: aborted}

- name: A repeated or stale answer is refused
  stages:
    work: [{raises: resource}, {raises: permission}]
  rules: {work: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: retry, escalation: first}
      resume: false
      rules: {work: [retried]}
      ends: running
    - {answer: retry, refused: no escalation}
    - {rules: {work: [past_limit]}, ends: escalated}
    - {answer: {choice: skip, escalation: first}, refused: not the open one}
    - {answer: {choice: skip, escalation: latest}, rules: {work: [skipped]}, ends: done}

# --- Approvals

- name: Approval before a stage is asked until it is given, and again after a rollback
  stages:
    deploy:
      approval: before
      run: [{gives: live, given: {number: 1, tactic: null}}]
      fallbacks: {back_door: []}
  rules: {deploy: [approval_before]}
  ends: escalated
  escalation: {kind: approval_blocked, signal: APPROVAL_REQUIRED, to: user}
  results: {deploy: {attempts: 0}}
  then:
    - {answer: retry, rules: {deploy: [asked_again, approval_before]}, ends: escalated}
    - {answer: approve, rules: {deploy: [start_approved, passed]}, ends: done}
    - {rollback: {to: deploy}, rules: {deploy: [reopened, approval_before]}, ends: escalated}

- name: One approval to start covers the retries
  stages:
    deploy: {approval: before, run: [{raises: logic}, {raises: resource}, live]}
  rules: {deploy: [approval_before]}
  ends: escalated
  then:
    - {answer: approve, rules: {deploy: [start_approved, retry, past_limit]}, ends: escalated}
    - {answer: retry, rules: {deploy: [retried, passed]}, ends: done}

- name: Approval after a stage keeps the very output that the gates passed
  stages:
    write:
      approval: after
      run: [first, {gives: second, given: {approach: A, tactic: guided, feedback: warmer}}]
      reviews: {editor: [pass, pass]}
  rules: {write: [approval_after]}
  ends: escalated
  escalation: {kind: approval_blocked, signal: APPROVAL_REQUIRED, to: user}
  outputs: {}
  then:
    - answer: {choice: retry, note: warmer}
      rules: {write: [retried, approval_after]}
      ends: escalated
    - {answer: {choice: approve, output: third}, refused: only with accept}
    - answer: approve
      rules: {write: [output_approved, passed]}
      ends: done
      outputs: {write: second}

- name: An approved fallback is still degraded
  stages:
    write: {approval: after, run: [{raises: resource}], fallbacks: {template: [a form letter]}}
  rules: {write: [past_limit, fall_back, approval_after]}
  ends: escalated
  then:
    - {answer: approve, rules: {write: [output_approved, degraded]}, ends: done}

- name: Work can ask for an approval halfway, and goes on from where it stood
  stages:
    tidy:
      - {asks: "may I delete the old files?", gives: {files: 12}}
      - {gives: deleted, given: {number: 1, approved: {files: 12}, key: same}}
  rules: {tidy: [approval_asked]}
  ends: escalated
  escalation: {signal: APPROVAL_REQUIRED, reason: "may I delete the old files?"}
  then:
    - {answer: approve, rules: {tidy: [work_approved, passed]}, ends: done}

- name: An edit before approval goes through the gates
  stages:
    write:
      approval: after
      output_file: draft.md
      run: [a draft]
      verify: {title: [pass, {pass: true, given: {output: an edited draft}}]}
  rules: {write: [approval_after]}
  ends: escalated
  then:
    - edit: {draft.md: an edited draft}
      answer: approve
      rules: {write: [edit_received, passed]}
      ends: done
      outputs: {write: an edited draft}

- name: An edit that a gate rejects goes back to the person, and not to the work or a fallback
  stages:
    write:
      approval: after
      output_file: draft.md
      run: [a draft]
      verify: {title: [pass, {fail: the title is gone, marginal: true}]}
      fallbacks: {template: []}
  rules: {write: [approval_after]}
  ends: escalated
  then:
    - edit: {draft.md: no title}
      answer: approve
      rules: {write: [edit_received, edit_rejected]}
      ends: escalated
      escalation: {signal: DECISION_REQUIRED, reason: the title is gone, output: no title}

- name: A note replaces an objection that was since met, and the writer gets its draft
  stages:
    write:
      approval: after
      run:
        - a draft
        - a titled draft
        - {gives: a shorter draft, given: {feedback: shorten paragraph 2, previous: a titled draft}}
      verify: {title: [{fail: add a title}, pass, pass]}
  rules: {write: [retry, approval_after]}
  ends: escalated
  then:
    - answer: {choice: retry, note: shorten paragraph 2}
      rules: {write: [retried, approval_after]}
      ends: escalated
