# A stage gives up: fallbacks first, then an alternative path, then rest.

- name: An analyst who keeps failing is relieved by a simple template
  stages:
    analyst:
      run: [{gives: waffle, times: 3}]
      verify:
        complete: [{fail: no market section, times: 3}, {pass: true, given: {output: a short brief}}]
      fallbacks:
        simple_template:
          - gives: a short brief
            given: {number: 4, approach: simple_template, tactic: fallback, feedback: no market section}
        pm_stands_in: []
    pm: [{gives: stories, given: {outputs: {analyst: a short brief}}}]
  rules:
    analyst: [retry, retry, attempts_spent, fall_back, fallback_started, degraded]
    pm: [passed]
  ends: done
  results: {analyst: {outcome: degraded, attempts: 4}}

- name: When the template fails too, the PM does the analyst's job
  stages:
    analyst:
      max_attempts: 1
      run: [timeout]
      fallbacks:
        simple_template: [timeout]
        pm_stands_in: [{gives: a brief, given: {number: 3, approach: pm_stands_in}}]
  rules: {analyst: [attempts_spent, fall_back, fallback_blocked, fall_back, degraded]}
  waits: {}
  ends: done

- name: A PM out of quota is covered by the analyst's basic requirements
  stages:
    pm:
      run: [{raises: resource}]
      fallbacks:
        basic_requirements: {impact: high, run: [three stories]}
  rules: {pm: [past_limit, fall_back, degraded]}
  ends: done
  outputs: {pm: three stories}

- name: Failing that, the architect infers the requirements from the brief
  stages:
    analyst: [a brief]
    pm:
      run: [{raises: resource}]
      fallbacks:
        basic_requirements: {impact: high, run: [{raises: logic}]}
        architect_infers: {impact: high, run: [{gives: guesses, given: {outputs: {analyst: a brief}}}]}
  rules: {analyst: [passed], pm: [past_limit, fall_back, fallback_escalated, fall_back, degraded]}
  ends: done

- name: An architect without confidence falls back on the standard stack, where YELLOW will do
  policy: {revise_yellow: true}
  stages:
    architect:
      run: [exotic, more exotic]
      rate: [[40, 80, 80], [30, 80, 80], [60, 80, 80]]
      fallbacks: {standard_stack: [the usual]}
  rules: {architect: [retry, past_limit, fall_back, yellow, degraded]}
  ends: done

- name: A standard stack that narrowly misses is not revised, and the developer chooses
  policy: {expert_review_after: 1, verify_budget: 1}
  stages:
    architect:
      run: [{error: boom}]
      verify:
        fits: [{fail: no queue, marginal: true}, pass]
      rollback: {failures_above: 0}
      fallbacks: {standard_stack: [the usual], developer_chooses: [what works]}
  rules: {architect: [past_limit, fall_back, fallback_escalated, fall_back, degraded]}
  ends: done
  outputs: {architect: what works}

- name: With every fallback spent the stage rests as it first gave up, and a retry renews them
  stages:
    write:
      max_attempts: 1
      run: [{raises: logic}, {raises: logic, given: {approach: B, tactic: guided}}]
      fallbacks: {template: [{raises: resource}, a form letter]}
  rules: {write: [attempts_spent, fall_back, fallback_blocked]}
  ends: blocked
  escalation: {signal: ATTEMPTS_EXHAUSTED, to: team_lead}
  then:
    - answer: retry
      rules: {write: [retried, attempts_spent, fall_back, degraded]}
      ends: done

- name: A spent gate budget and a contradiction both lead to the fallback
  policy: {verify_budget: 1}
  stages:
    outline:
      run: [long]
      verify: {length: [{fail: a little long, marginal: true}, pass]}
      fallbacks: {template: [short]}
    write:
      run: [draft]
      reviews: {editor: [{fail: cut it}, pass], facts: [{fail: extend it}, pass]}
      fallbacks: {template: [plain]}
  rules:
    outline: [verify_budget_spent, fall_back, degraded]
    write: [reviews_contradict, fall_back, degraded]
  ends: done

- name: Nothing routes around a protected kind
  stages:
    act:
      run:
        - raises: permission
        - raises: approval_blocked
        - raises: tool_not_found
        - raises: loop_detected
        - raises: model_confusion
      fallbacks: {back_door: []}
      alternative: {stages: {side_road: []}}
  rules: {act: [past_limit]}
  ends: escalated
  then:
    - &still_stopped {answer: retry, rules: {act: [retried, past_limit]}, ends: escalated}
    - *still_stopped
    - *still_stopped
    - *still_stopped

- name: A fallback that meets a protected stop rests at once
  stages:
    act:
      run: [{raises: resource}]
      fallbacks: {other_account: [{error: "403 Forbidden"}], back_door: []}
      alternative: {stages: {side_road: []}}
  rules: {act: [past_limit, fall_back, fallback_stopped]}
  ends: escalated
  escalation: {signal: PERMISSION_REQUIRED}

- name: A gate that breaks on a fallback's output rests too, and the output is kept
  stages:
    write:
      run: [{raises: resource}]
      verify: {sane: [{error: boom}, pass]}
      fallbacks: {template: [a form letter], blank: []}
  rules: {write: [past_limit, fall_back, gate_hopeless]}
  ends: escalated
  then:
    - answer: retry
      rules: {write: [checks_retried, degraded]}
      ends: done
      outputs: {write: a form letter}

- name: When architect and developer have both failed, a minimal product is built instead
  stages:
    architect:
      run: [{raises: resource}]
      fallbacks: {standard_stack: [the usual]}
    developer:
      run: [{raises: unrecoverable}]
      fallbacks: {scaffold: [{raises: logic}]}
      alternative:
        if_failed: [architect, developer]
        stages:
          simple_architecture: [one process]
          basic_implementation: [a script]
          fewer_features: [a small product]
    release: [released]
  rules:
    architect: [past_limit, fall_back, degraded]
    developer: [past_limit, fall_back, fallback_escalated, replaced]
    simple_architecture: [passed]
    basic_implementation: [passed]
    fewer_features: [passed]
    release: [passed]
  ends: done
  outputs:
    architect: the usual
    simple_architecture: one process
    basic_implementation: a script
    fewer_features: a small product
    developer: a small product
    release: released
  results: {developer: {outcome: replaced}}

- name: When only the developer has failed, that path stays closed
  stages:
    architect: [{raises: logic}, a design]
    developer:
      run: [{raises: unrecoverable}]
      alternative: {if_failed: [architect], stages: {basic_implementation: []}}
  rules: {architect: [retry, passed], developer: [past_limit]}
  ends: escalated

- name: A protected stop does not count as having failed
  stages:
    architect: [{raises: permission}, a design]
    developer:
      run: [{raises: unrecoverable}]
      alternative: {if_failed: [architect], stages: {basic_implementation: []}}
  rules: {architect: [past_limit]}
  ends: escalated
  then:
    - answer: retry
      rules: {architect: [retried, passed], developer: [past_limit]}
      ends: escalated

- name: A stage on an alternative path can give up like any other
  stages:
    build:
      run: [{raises: resource}]
      alternative: {stages: {small_build: [{raises: resource}]}}
  rules: {build: [past_limit, replaced], small_build: [past_limit]}
  ends: escalated
  escalation: {stage: small_build}
  then:
    - answer: {choice: accept, output: built by hand}
      rules: {small_build: [accepted]}
      ends: done
      outputs: {small_build: built by hand, build: built by hand}

- name: An interrupted fallback is resumed, and one that crashes has its own retries
  stages:
    write:
      run: [{raises: resource}]
      fallbacks:
        template:
          - interrupt
          - {does: crash, given: {number: 2, tactic: fallback, key: same}}
          - {raises: transient, given: {number: 3, key: same}, retry_after: 20}
          - {raises: transient}
        blank: [{raises: transient, given: {key: new}}, a blank form]
  rules: {write: [past_limit, fall_back, work_interrupted]}
  ends: running
  then:
    - rules: {write: [fallback_retried, fallback_retried, fallback_escalated, fall_back, fallback_retried, degraded]}
      waits: {write: [2, 20, 2]}
      ends: done

- name: After a failed fallback, accept takes the output that the stage gave up on
  stages:
    write:
      max_attempts: 1
      run: [a fair draft]
      verify: {cited: [{fail: no sources}, {fail: it is empty}]}
      fallbacks: {template: [junk]}
  rules: {write: [attempts_spent, fall_back, fallback_blocked]}
  ends: blocked
  escalation: {reason: no sources, output: a fair draft}
  then:
    - {answer: {choice: accept, attempt: 3}, refused: "those that did: 1, 2"}
    - {answer: accept, rules: {write: [accepted]}, ends: done, outputs: {write: a fair draft}}

- name: After a failed fallback, accept may name the attempt whose output is to stand
  stages:
    write:
      max_attempts: 1
      run: [a fair draft]
      verify: {cited: [{fail: no sources, times: 2}]}
      fallbacks: {template: [a form letter]}
  rules: {write: [attempts_spent, fall_back, fallback_blocked]}
  ends: blocked
  then:
    - answer: {choice: accept, attempt: 2}
      rules: {write: [accepted]}
      ends: done
      outputs: {write: a form letter}

- name: A RED fallback moves straight on, with no rollback
  stages:
    write:
      rollback: {score_below: 60}
      run: [{raises: invalid_input}]
      rate: [[55, 80, 80]]
      fallbacks: {template: [a form letter]}
  rules: {write: [past_limit, fall_back, fallback_escalated]}
  ends: escalated
  escalation: {kind: invalid_input, signal: INPUT_REQUIRED, to: user}

- name: The first provider is down, and the second is asked again after a bad answer
  stages:
    write:
      run: [{error: HTTP 503 Service Unavailable, times: 3}]
      verify:
        title: [{fail: add a title}, pass]
      fallbacks:
        second_provider: [a draft, {gives: a titled draft, given: {feedback: add a title}}]
  rules:
    write: [retry_after_wait, retry_after_wait, attempts_spent, fall_back, fallback_redone, degraded]
  ends: done
  outputs: {write: a titled draft}

- name: A fallback gets only the attempts that bad answers have not used
  stages:
    write:
      run: [{raises: logic}, {error: HTTP 503 Service Unavailable, times: 2}]
      fallbacks:
        second_provider: [{raises: logic}, {raises: logic}]
  rules:
    write: [retry, retry_after_wait, attempts_spent, fall_back, fallback_redone, fallback_blocked]
  ends: blocked
  escalation: {signal: ATTEMPTS_EXHAUSTED, to: team_lead}
