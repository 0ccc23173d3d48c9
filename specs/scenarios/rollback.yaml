# Every finished stage is a checkpoint that the run can go back to.

- name: A low score sends the run back one stage, with better instructions
  stages:
    analyst: [a brief]
    pm:
      - raises: logic
      - thin stories
      - gives: full stories
        given: {number: 3, approach: B, tactic: enhance, feedback: {has: "55"}, outputs: {analyst: a brief}}
    architect:
      rollback: {to: previous, score_below: 60}
      run:
        - raises: logic
        - a guess
        - gives: a design
          given: {approach: A, tactic: null, feedback: "", outputs: {analyst: a brief, pm: full stories}}
      rate: [[80, 55, 80], [80, 60, 80]]
  rules:
    analyst: [passed]
    pm: [retry, passed, reopened, passed]
    architect: [retry, score_rolls_back, withdrawn, yellow, passed]
  ends: done

- name: A rollback fires once in a run, and after that the low score is RED
  stages:
    pm: [stories, more stories]
    architect:
      rollback: {score_below: 60}
      run: [one, two, {gives: three, given: {tactic: scrutinize}}, four, five]
      rate: [{rating: [55, 80, 80], times: 4}, [80, 80, 80]]
  rules: {pm: [passed, reopened, passed], architect: [score_rolls_back, withdrawn, retry, past_limit]}
  ends: escalated
  escalation: {signal: GUIDANCE_REQUIRED}
  then:
    - answer: retry
      rules: {architect: [retried, retry, passed]}
      ends: done

- name: A third failed verification rolls back, ahead of the expert and the spent attempts
  policy: {expert_review_after: 3, verify_budget: 3}
  stages:
    pm: [stories, {gives: more stories, given: {tactic: enhance, feedback: "The later stage 'architect' failed: no data model"}}]
    architect:
      rollback: {failures_above: 2}
      run: [{gives: a design, times: 5}]
      verify:
        model: [{fail: no data model, times: 4}, pass]
  rules:
    pm: [passed, reopened, passed]
    architect: [retry, retry, failures_roll_back, withdrawn, retry, passed]
  ends: done

- name: A timeout rolls back where the stage says so, and other transient failures do not
  stages:
    plan: [a huge plan, {gives: a small plan, given: {tactic: enhance, feedback: {has: timeout}}}]
    build:
      timeout: 60
      rollback: {on_timeout: true}
      run: [{error: Connection timed out}, timeout, {does: timeout, given: {timeout: 60}}, built]
  rules:
    plan: [passed, reopened, passed]
    build: [retry_after_wait, timeout_rolls_back, withdrawn, retry_after_wait, passed]
  waits: {build: [2, 2]}
  ends: done

- name: The first stage rolls back to itself
  stages:
    plan:
      rollback: {failures_above: 0}
      run: [thin, {gives: full, given: {number: 2, approach: A, tactic: enhance}}]
      verify: {dates: [{fail: no dates}, pass]}
  rules: {plan: [failures_roll_back, reopened, passed]}
  ends: done

- name: A rollback to the last gate keeps that stage, and takes the next approach after it
  stages:
    analyst: {run: [a brief], verify: {complete: [pass]}}
    pm: [stories, {gives: other stories, given: {approach: B, tactic: enhance}}]
    architect: [a design, {gives: another, given: {approach: A, tactic: null}}]
    developer:
      rollback: {to: gate, failures_above: 0}
      run: [code, other code]
      verify: {tests: [{fail: the tests fail}, pass]}
  rules:
    analyst: [passed]
    pm: [passed, rerouted, passed]
    architect: [passed, withdrawn, passed]
    developer: [failures_roll_back, withdrawn, passed]
  ends: done

- name: It takes that stage's alternative path if there is one, whoever has failed
  stages:
    analyst: {run: [a brief], reviews: {client: [pass]}}
    architect:
      run: [a grand design]
      alternative:
        if_failed: [analyst]
        stages:
          simple_architecture:
            - {gives: one process, given: {approach: A, tactic: enhance, feedback: {has: [developer, the tests fail]}}}
    developer:
      rollback: {to: gate, failures_above: 0}
      run: [code, other code]
      verify: {tests: [{fail: the tests fail}, pass]}
  rules:
    analyst: [passed]
    architect: [passed, rerouted, detoured]
    simple_architecture: [reopened, passed]
    developer: [failures_roll_back, withdrawn, passed]
  ends: done
  outputs:
    {analyst: a brief, simple_architecture: one process, architect: one process, developer: other code}

- name: With no gate behind it, it goes back to the first stage
  stages:
    plan: [a plan, {gives: another, given: {approach: B}}]
    build:
      rollback: {to: gate, score_below: 60}
      run: [one, two]
      rate: [[10, 10, 10], [80, 80, 80]]
  rules: {plan: [passed, rerouted, passed], build: [score_rolls_back, withdrawn, passed]}
  ends: done

- name: With a gate right behind it, the stage itself takes its next approach
  stages:
    plan: {run: [a plan], rate: [[80, 80, 80]]}
    build:
      timeout: 60
      rollback: {to: gate, on_timeout: true}
      run: [timeout, {gives: built, given: {approach: B, tactic: enhance}}]
  rules: {plan: [passed], build: [timeout_rolls_back, rerouted, passed]}
  ends: done

- name: No automatic rollback repeats a payment, but a person's can
  stages:
    pay: {idempotent: false, run: [paid, {gives: paid again, given: {key: new}}]}
    receipt:
      rollback: {score_below: 60}
      run: [one, two, three]
      rate: [[55, 80, 80], [80, 80, 80], [80, 80, 80]]
  rules: {pay: [passed], receipt: [retry, passed]}
  kinds: {receipt: [low_confidence]}
  ends: done
  then:
    - rollback: {to: pay}
      rules: {pay: [reopened, passed], receipt: [withdrawn, passed]}
      ends: done

- name: A payment that is still to come does not hold a rollback up
  stages:
    quote: [a quote, another]
    invoice:
      rollback: {failures_above: 0}
      run: [one, two]
      verify: {sums: [{fail: the sums are off}, pass]}
    pay: {idempotent: false, run: [paid]}
  rules:
    quote: [passed, reopened, passed]
    invoice: [failures_roll_back, withdrawn, passed]
    pay: [passed]
  ends: done

- name: A person can go back more than five checkpoints, and the later outputs are withdrawn
  stages:
    one: [1]
    two: [2, {gives: 20, given: {tactic: enhance, feedback: think bigger, outputs: {one: 1}}}]
    three: [3, {raises: resource}]
    four: [4]
    five: [5]
    six: [6]
    seven: [7]
  rules:
    {one: [passed], two: [passed], three: [passed], four: [passed], five: [passed], six: [passed],
     seven: [passed]}
  ends: done
  then:
    - rollback: {to: two, note: think bigger}
      rules:
        {two: [reopened, passed], three: [withdrawn, past_limit], four: [withdrawn],
         five: [withdrawn], six: [withdrawn], seven: [withdrawn]}
      ends: escalated
      outputs: {one: 1, two: 20}

- name: A person can reopen the blocked stage, but not one that has not been reached
  stages:
    write:
      max_attempts: 2
      run: [{raises: logic, times: 2}, {raises: logic, given: {approach: B, tactic: enhance}}, a text]
    publish: [published]
  rules: {write: [retry, attempts_spent]}
  ends: blocked
  then:
    - {rollback: {to: publish}, refused: publish}
    - rollback: {to: write}
      rules: {write: [reopened, retry, passed], publish: [passed]}
      ends: done

- name: A rollback reopens on the approach last used, not one that was only due
  stages:
    write:
      max_attempts: 1
      run: [{raises: logic}, {gives: a text, given: {approach: A, tactic: enhance}}]
  rules: {write: [attempts_spent]}
  ends: blocked
  then:
    - {answer: retry, resume: false, rules: {write: [retried]}, ends: running}
    - {rollback: {to: write}, rules: {write: [reopened, passed]}, ends: done}

- name: A rollback to a replaced stage gives its own work another chance
  stages:
    build:
      run: [{raises: resource}, the full product]
      alternative: {stages: {small_build: [a small product]}}
  rules: {build: [past_limit, replaced], small_build: [passed]}
  ends: done
  then:
    - rollback: {to: build}
      rules: {build: [reopened, passed], small_build: [withdrawn]}
      ends: done
      outputs: {build: the full product}

- name: A stage that rolls back to the gate before it can take its own alternative path
  stages:
    plan: {run: [a plan], verify: {dates: [pass]}}
    build:
      rollback: {to: gate, on_timeout: true}
      timeout: 60
      run: [timeout]
      alternative: {stages: {small_build: [{gives: small, given: {tactic: enhance}}]}}
  rules:
    plan: [passed]
    build: [timeout_rolls_back, rerouted, detoured]
    small_build: [reopened, passed]
  ends: done
  outputs: {plan: a plan, small_build: small, build: small}

- name: After an alternative path, the previous stage is that path's last
  stages:
    build:
      run: [{raises: resource}]
      alternative:
        stages:
          cut_scope: [less]
          small_build: [small, {gives: fixed, given: {tactic: enhance}}]
    test:
      rollback: {failures_above: 0}
      run: [red, green]
      verify: {green: [false, true]}
  rules:
    build: [past_limit, replaced]
    cut_scope: [passed]
    small_build: [passed, reopened, passed]
    test: [failures_roll_back, withdrawn, passed]
  ends: done
  outputs: {cut_scope: less, small_build: fixed, build: fixed, test: green}

- name: A stage that an automatic rollback reopens asks for its approval again
  stages:
    deploy: {approval: before, run: [live]}
    smoke_test: {rollback: {failures_above: 0}, run: [red], verify: {green: [false]}}
  rules: {deploy: [approval_before]}
  ends: escalated
  then:
    - answer: approve
      rules:
        deploy: [start_approved, passed, reopened, approval_before]
        smoke_test: [failures_roll_back, withdrawn]
      ends: escalated
      outputs: {}

- name: Nor does an automatic rollback reopen a team with an unrepeatable task
  stages:
    team:
      tasks:
        announce: {idempotent: false, run: [sent]}
    report:
      rollback: {failures_above: 0}
      run: [one, two]
      verify: {sums: [false, true]}
  rules: {team: [passed], team/announce: [passed], report: [retry, passed]}
  ends: done

- name: An alternative path that a rollback takes waits for the stage's approval
  stages:
    deploy:
      approval: before
      run: [to the cluster]
      alternative: {stages: {one_host: [{gives: to one host, given: {tactic: enhance}}]}}
    smoke:
      rollback: {to: gate, failures_above: 0}
      run: [down, up]
      verify: {answers: [{fail: no answer}, pass]}
  rules: {deploy: [approval_before]}
  ends: escalated
  then:
    - answer: approve
      rules:
        deploy: [start_approved, passed, rerouted, detour_held, approval_before]
        one_host: [reopened]
        smoke: [failures_roll_back, withdrawn]
      ends: escalated
      escalation: {stage: deploy, signal: APPROVAL_REQUIRED}
    - change: {stages: {deploy: {approval: before, run: []}, smoke: []}}
      refused: alternative path, which is gone
    - answer: approve
      rules: {deploy: [start_approved, detour_approved], one_host: [passed], smoke: [passed]}
      ends: done

- name: A rollback gives a task back the need that an answer had dropped
  stages:
    team:
      tasks:
        api: [{error: boom}, v2]
        client: {needs: [api], run: [alone, {gives: built, given: {needs: {api: v2}}}]}
  rules: {team: [task_escalated], team/api: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: retry, task: client, drop_need: api}
      rules: {team: [task_answered, task_escalated], team/client: [retried, passed]}
      ends: escalated
    - rollback: {to: team}
      rules: {team: [reopened, passed], team/api: [reopened, passed], team/client: [reopened, passed]}
      ends: done
