# Processes die, people press Ctrl-C, and some work must never run twice.

- name: After a crash the run goes on at the open stage
  stages:
    fetch: [rows]
    clean: [crash, {gives: clean rows, given: {number: 2, approach: A, key: same}}]
  rules: {fetch: [passed], clean: [retry_after_wait, passed]}
  kinds: {clean: [transient]}
  ends: done

- name: A crash loop ends after three executions
  stages:
    work: [crash, crash, crash]
  rules: {work: [retry_after_wait, retry_after_wait, attempts_spent]}
  ends: blocked

- name: A crash in a review redoes neither the work nor a finished gate
  stages:
    write:
      run: [draft]
      verify: {sane: [pass]}
      rate: [[80, 80, 80]]
      forks: {translator: [Entwurf]}
      reviews: {editor: [pass], facts: [crash, pass]}
  rules: {write: [gate_retry_after_wait, passed]}
  ends: done

- name: Ctrl-C and pauses spend nothing, and the same attempt is handed out again
  stages:
    work:
      max_attempts: 1
      run: [interrupt, pause, {gives: done, given: {number: 1, tactic: null, key: same}}]
  rules: {work: [work_interrupted]}
  kinds: {}
  ends: running
  then:
    - {rules: {work: [attempt_resumed, work_interrupted]}, ends: running}
    - {rules: {work: [attempt_resumed, passed]}, ends: done}

- name: An interrupted revision is handed out again as it was
  stages:
    write:
      run: [long, interrupt, {gives: short, given: {revision: 1, tactic: revise, output: long}}]
      verify:
        length: [{fail: a little long, marginal: true}, pass]
  rules: {write: [revise, work_interrupted]}
  ends: running
  then:
    - {rules: {write: [passed]}, ends: done}

- name: An interrupted gate is asked again as if for the first time
  stages:
    write:
      run: [draft]
      reviews:
        editor: [interrupt, {pass: true, given: {tactic: null, output: draft}}]
  rules: {write: [gate_interrupted]}
  ends: running
  then:
    - {rules: {write: [passed]}, ends: done}

- name: A restart waits only what is left of a wait
  stages:
    fetch: [{raises: transient, interrupt_wait: 1.5}, {gives: rows, given: {number: 2}}]
  rules: {fetch: [retry_after_wait, wait_interrupted]}
  ends: running
  then:
    - {rules: {fetch: [wait_over, passed]}, waits: {}, ends: done}

# --- idempotent: false

- name: A payment that crashed is not made again until someone says so
  stages:
    pay:
      idempotent: false
      run: [crash, {gives: paid, given: {key: same}}]
  rules: {pay: [outcome_unknown]}
  ends: escalated
  escalation: {signal: OUTCOME_UNKNOWN, to: user}
  then:
    - answer: {choice: retry, note: the bank has no record of it}
      rules: {pay: [retried, passed]}
      ends: done

- name: Nor is one that timed out, even on its last attempt, and it can be accepted as made
  stages:
    pay: {idempotent: false, max_attempts: 1, timeout: 30, run: [timeout]}
  rules: {pay: [outcome_unknown]}
  ends: escalated
  then:
    - answer: {choice: accept, output: paid}
      rules: {pay: [accepted]}
      ends: done

- name: Nor is one that failed in a way that is usually retried
  stages:
    pay: {idempotent: false, run: [{error: "502 Bad Gateway"}]}
  rules: {pay: [outcome_unknown]}
  ends: escalated
  escalation: {kind: transient, signal: OUTCOME_UNKNOWN}

- name: Nor is one that was cut short by Ctrl-C
  stages:
    pay: {idempotent: false, run: [interrupt]}
  rules: {pay: [cut_short]}
  ends: escalated
  escalation: {signal: OUTCOME_UNKNOWN, to: user}

- name: A payment that was plainly refused keeps its own signal
  stages:
    pay: {idempotent: false, run: [{error: "401 Unauthorized"}]}
  rules: {pay: [past_limit]}
  ends: escalated
  escalation: {signal: PERMISSION_REQUIRED}

- name: A payment that paused itself resumes as usual, and its gates may break
  stages:
    pay:
      idempotent: false
      run: [pause, paid]
      verify: {receipt: [crash, pass]}
  rules: {pay: [work_interrupted]}
  ends: running
  then:
    - {rules: {pay: [gate_retry_after_wait, passed]}, ends: done}

- name: No gate has unrepeatable work revised or retried unasked
  stages:
    send:
      idempotent: false
      run: [{gives: a letter, times: 3}]
      verify: {spelling: [{fail: a typo, marginal: true}, pass, pass]}
      rate: [[40, 80, 80], [80, 80, 80]]
      reviews: {editor: [{fail: the wrong address}]}
  rules: {send: [not_repeatable]}
  ends: escalated
  escalation: {signal: DECISION_REQUIRED, to: user}
  then:
    - {answer: retry, rules: {send: [retried, not_repeatable]}, ends: escalated}
    - {answer: retry, rules: {send: [retried, not_repeatable]}, ends: escalated}
