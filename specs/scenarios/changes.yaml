# Fix, then resume: what may change between two runs of the program.

- name: A mended handler, a new policy and new later stages are taken up
  stages:
    fetch: [rows]
    clean: [{error: boom}]
    report: []
  rules: {fetch: [passed], clean: [past_limit]}
  ends: escalated
  then:
    - answer: retry
      change:
        policy: {wait: 1}
        stages:
          fetch: []
          clean: [{raises: transient}, clean rows]
          chart: [a chart]
      rules: {clean: [retried, retry_after_wait, passed], chart: [passed]}
      waits: {clean: [1]}
      ends: done
      outputs: {fetch: rows, clean: clean rows, chart: a chart}

- name: A change alone does not wake a resting run
  stages:
    work: [{raises: resource}]
  rules: {work: [past_limit]}
  ends: escalated
  then:
    - change:
        stages:
          work: {run: [], fallbacks: {template: []}}
      rules: {}
      ends: escalated

- name: Started stages keep their names and order, and the open one keeps its gates
  stages:
    fetch: [rows]
    write:
      run: [{error: boom}]
      verify: {title: []}
      rate: []
      reviews: {editor: []}
  rules: {fetch: [passed], write: [past_limit]}
  ends: escalated
  then:
    - {change: {stages: {download: [], write: []}}, refused: download}
    - {change: {stages: {write: [], fetch: []}}, refused: fetch}
    - {change: {stages: {fetch: []}}, refused: write}
    - change: {stages: {fetch: [], write: {run: [], rate: [], reviews: {editor: []}}}}
      refused: title
    - change: {stages: {fetch: [], write: {run: [], verify: {title: []}, reviews: {editor: []}}}}
      refused: rater
    - change: {stages: {fetch: [], write: {run: [], verify: {title: []}, rate: []}}}
      refused: editor

- name: Only the run's first or current inputs may be given again
  inputs: {topic: tides}
  stages:
    work: [{raises: invalid_input}, {raises: resource, given: {inputs: {topic: waves}}}]
  rules: {work: [past_limit]}
  ends: escalated
  then:
    - {inputs: {topic: waves}, refused: topic}
    - answer: {choice: retry, inputs: {topic: waves}}
      inputs: {topic: tides}
      rules: {work: [retried, past_limit]}
      ends: escalated
    - {inputs: {topic: waves}, rules: {}, ends: escalated}

- name: A check that is added late still sees the output before it stands
  stages:
    write: {run: [draft], reviews: {editor: [pass], facts: [interrupt]}}
  rules: {write: [gate_interrupted]}
  ends: running
  then:
    - change:
        stages:
          write:
            run: []
            verify: {title: [{pass: true, given: {output: draft}}]}
            reviews: {editor: [], facts: [pass]}
      rules: {write: [gate_added, checks_passed, passed]}
      ends: done

- name: A workflow that makes no sense is refused as it is defined
  stages:
    fetch: [{error: boom}]
  rules: {fetch: [past_limit]}
  ends: escalated
  then:
    - change: {stages: {fetch: [], pay: {run: [], idempotent: false, fallbacks: {cheque: []}}}}
      refused: not idempotent
    - change: {stages: {fetch: [], pay: {run: [], idempotent: false, rollback: {on_timeout: true}}}}
      refused: not idempotent
    - change:
        stages: {fetch: [], pay: {run: [], idempotent: false, alternative: {stages: {cheque: []}}}}
      refused: not idempotent
    - change: {stages: {fetch: [], team: {tasks: {api: []}, rate: []}}}
      refused: cannot declare rate
    - change: {stages: {fetch: [], team: {tasks: {api: {run: [], needs: [nobody]}}}}}
      refused: nobody
    - change:
        stages: {fetch: [], team: {tasks: {hen: {run: [], needs: [egg]}, egg: {run: [], needs: [hen]}}}}
      refused: cycle

- name: A lowered limit holds for the attempt that was already due
  stages:
    fetch: [{raises: transient, interrupt_wait: 1}]
  rules: {fetch: [retry_after_wait, wait_interrupted]}
  ends: running
  then:
    - change: {policy: {max_attempts: 1}, stages: {fetch: []}}
      rules: {fetch: [attempt_withheld]}
      ends: blocked
      escalation: {signal: ATTEMPTS_EXHAUSTED}
