# A gate that raises, crashes, times out or answers nonsense says nothing about the output.

- name: A broken check is tried again with the others, and spends no attempt or budget
  policy: {max_attempts: 1, verify_budget: 1}
  stages:
    write:
      run: [draft]
      verify:
        title: [pass, pass]
        links:
          - error: Connection refused
          - {pass: true, given: {tactic: adjust_context, feedback: {has: Connection refused}}}
  rules: {write: [gate_retry_after_wait, passed]}
  waits: {write: [2]}
  ends: done

- name: A gate first sees the work's own tactic, and its waits are counted apart
  stages:
    write:
      timeout: 60
      run: [{raises: logic}, timeout, draft]
      reviews:
        editor:
          - {does: timeout, given: {tactic: extend_timeout, feedback: a logic failure, timeout: 60}}
          - {does: crash, given: {tactic: adjust_context, timeout: 60}}
          - {pass: true, given: {tactic: adjust_context}}
  rules: {write: [retry, retry_after_wait, gate_retry_after_wait, gate_retry_after_wait, passed]}
  kinds: {write: [logic, transient, transient, transient]}
  waits: {write: [2, 2, 8]}
  ends: done

- name: A rater that talks nonsense three times is reported, and no fallback hides it
  stages:
    write:
      run: [draft]
      rate: [[0.9, 0.8, 0.9], [150, 80, 80], very good, {rating: [80, 80, 80], given: {output: draft}}]
      fallbacks: {template: []}
  rules: {write: [gate_retry, gate_retry, gate_broken]}
  waits: {}
  ends: escalated
  escalation: {kind: logic, signal: GATE_BROKEN, to: team_lead}
  then:
    - answer: retry
      rules: {write: [rater_retried, passed]}
      ends: done
      results: {write: {attempts: 1}}

- name: A verdict of nothing, or on an unknown task, is nonsense
  stages:
    write:
      run: [draft]
      verify:
        sane: [null, {fail: redo it, tasks: [nobody]}, pass]
  rules: {write: [gate_retry, gate_retry, passed]}
  kinds: {write: [logic, logic]}
  ends: done

- name: Each gate has three tries of its own, on each output
  stages:
    write:
      run: [one, two]
      verify:
        sane: [null, null, {fail: no title}, null, null, pass]
      rate: [null, null, [80, 80, 80]]
  rules:
    write: [gate_retry, gate_retry, retry, gate_retry, gate_retry, gate_retry, gate_retry, passed]
  ends: done

- name: A broken gate's error does not become the work's feedback
  stages:
    write:
      run: [one, two, {gives: three, given: {feedback: no title}}]
      verify:
        title: [{fail: no title}, null, {fail: the mirror is behind, kind: transient}, pass]
  rules: {write: [retry, gate_retry, retry_after_wait, passed]}
  ends: done

- name: A bug in a check escalates at once, and the output counts as the new round's first attempt
  stages:
    write:
      max_attempts: 2
      run: [{raises: logic}, two, {gives: three, given: {number: 3}}]
      verify:
        sane: [{error: boom}, {fail: no title, given: {output: two}}, {fail: no title}]
  rules: {write: [retry, gate_hopeless]}
  ends: escalated
  escalation: {kind: unknown, signal: DECISION_REQUIRED, to: user}
  then:
    - answer: retry
      rules: {write: [checks_retried, retry, attempts_spent]}
      ends: blocked

- name: A reviewer out of quota rests the run, though the stage has a fallback
  stages:
    write:
      run: [draft]
      reviews:
        editor: [pass]
        facts: {run: [{raises: resource}, null, null], alternative: [pass]}
      fallbacks: {template: []}
  rules: {write: [gate_hopeless]}
  ends: escalated
  escalation: {signal: RESOURCE_REQUIRED, to: team_lead}
  then:
    - answer: retry
      rules: {write: [calibration_retried, gate_retry, gate_retry, degraded]}
      ends: done

- name: A gate's hint is obeyed too, unless it is beyond the longest wait
  stages:
    write:
      run: [draft]
      rate: [{raises: transient, retry_after: 5}, {raises: transient, retry_after: 3600}]
  rules: {write: [gate_retry_after_wait, gate_hopeless]}
  waits: {write: [5]}
  ends: escalated
  escalation: {kind: resource, signal: RESOURCE_REQUIRED}

- name: A translator is tried with more context, and then its stand-in is
  stages:
    write:
      run: [hello]
      forks:
        translator:
          run: [{raises: logic}, {raises: logic, given: {tactic: adjust_context}}]
          alternative: [{gives: hallo, given: {tactic: adjust_context, output: hello}}]
  rules: {write: [gate_retry, gate_retry, degraded]}
  ends: done
  results: {write: {forks: {translator: hallo}}}

- name: When the stand-in breaks too, a person reviews by hand
  stages:
    write:
      run: [draft]
      reviews:
        facts: {run: [timeout, timeout], alternative: [timeout]}
  rules: {write: [gate_retry_after_wait, gate_retry_after_wait, gate_broken]}
  waits: {write: [2, 8]}
  ends: escalated
  escalation: {kind: transient, signal: GATE_BROKEN, to: team_lead}
  then:
    - answer: accept
      rules: {write: [accepted]}
      ends: done
      outputs: {write: draft}

- name: A stand-in that judged only a discarded output does not degrade the stage
  stages:
    write:
      run: [one, two]
      reviews:
        facts: {run: [null, null, pass], alternative: [{fail: no source}]}
  rules: {write: [gate_retry, gate_retry, retry, passed]}
  ends: done
