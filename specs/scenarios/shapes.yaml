- name: when is asked once, and a stage that is not wanted is skipped with no attempt
  stages:
    billing: {when: [{gives: false}], approval: before, run: []}
    support: {when: [{gives: true}], run: [{raises: transient}, a reply]}
  rules: {billing: [when_asked, unwanted], support: [wanted, retry_after_wait, passed]}
  ends: done
  outputs: {billing: null, support: a reply}
  results: {billing: {outcome: skipped, attempts: 0}}

- name: An error in when is a broken gate, and so is text for an answer
  stages:
    post: {when: [{raises: transient}, crash, "false", interrupt, {gives: true}], run: [posted], fallbacks: {none: []}}
  rules: {post: [gate_retry_after_wait, gate_retry_after_wait, gate_broken]}
  ends: escalated
  escalation: {signal: GATE_BROKEN, reason: {has: must give true or false}}
  then:
    - {answer: retry, rules: {post: [question_retried, gate_interrupted]}, ends: running}
    - {rules: {post: [passed]}, ends: done}

- name: Each item goes through the work, the gates and the fallbacks by itself
  policy: {max_parallel: 1, max_attempts: 1}
  stages:
    read:
      each: [{gives: [a.pdf, b.pdf]}]
      run: [{gives: A, given: {item: a.pdf}}, {gives: junk, given: {item: b.pdf}}]
      verify: {legible: [pass, {fail: illegible}, pass]}
      fallbacks: {scan: [{gives: B, given: {item: b.pdf}}]}
  rules:
    read: [each_asked, items_listed, degraded]
    read/0: [passed]
    read/1: [attempts_spent, fall_back, degraded]
  ends: done
  outputs: {read: [A, B]}

- name: No items give an empty list
  stages:
    read: {each: [{gives: []}], run: []}
  rules: {read: [no_items, passed]}
  ends: done
  outputs: {read: []}

- name: Items that stop do not stop the others; one is answered, and retry redoes only the rest
  policy: {max_parallel: 1}
  stages:
    read:
      each: [{gives: [a, b, c]}]
      run: [{raises: invalid_input}, B, {raises: invalid_input}, {gives: C, given: {item: c}}]
  rules: {read: [task_escalated], read/0: [past_limit], read/1: [passed], read/2: [past_limit]}
  ends: escalated
  escalation: {item: 0, reason: {has: "2 of 3 items stopped (0, 2)"}}
  then:
    - {answer: {choice: skip, item: 3}, refused: has no item 3}
    - answer: {choice: accept, item: 0, output: A}
      rules: {read: [task_answered, task_escalated], read/0: [accepted]}
      ends: escalated
    - answer: retry
      rules: {read: [team_retried, degraded], read/2: [retried, passed]}
      ends: done
      outputs: {read: [A, B, C]}

- name: A rollback asks when and each again
  policy: {max_parallel: 1}
  stages:
    plan: [first, second]
    dig: {when: [{gives: true, times: 2}], each: [{gives: [a, b]}, {gives: [c]}], run: [A, B, {gives: C, given: {item: c}}]}
  rules: {plan: [passed], dig: [passed], dig/0: [passed], dig/1: [passed]}
  ends: done
  then:
    - rollback: {to: plan}
      rules: {plan: [reopened, passed], dig: [withdrawn, passed], dig/0: [withdrawn, passed], dig/1: [withdrawn]}
      ends: done
      outputs: {plan: second, dig: [C]}

- name: A child has the run's inputs and its own outputs, and is answered through its parent
  inputs: {story: login}
  stages:
    plan: [a plan]
    story:
      run:
        stages:
          build: [crash, {gives: a patch, given: {inputs: {story: login}, outputs: {}, stage: build}}]
          merge: {approval: before, run: [{gives: merged, given: {outputs: {build: a patch}}}]}
  rules:
    plan: [passed]
    story: [child_started, child_escalated]
    story/build: [retry_after_wait, passed]
    story/merge: [approval_before]
  ends: escalated
  escalation: {stage: story, within: story/merge, signal: APPROVAL_REQUIRED}
  then:
    - answer: approve
      rules: {story: [child_answered, child_finished, passed], story/merge: [start_approved, passed]}
      ends: done
      outputs: {plan: a plan, story: {build: a patch, merge: merged}}
      results: {story: {attempts: 1}}

- name: A child whose output is rejected starts again, with the feedback
  stages:
    story:
      run: {stages: {build: [a patch, {gives: a tested patch, given: {feedback: add tests}}]}}
      verify: {tested: [{fail: add tests}, pass]}
  rules: {story: [retry, passed], story/build: [passed, reopened, passed]}
  ends: done

- name: A child keeps to its own policy, and its parent's fallback follows when it gives up
  stages:
    story:
      run: {policy: {max_attempts: 1}, stages: {build: [{raises: logic}]}}
      fallbacks: {by_hand: [a ticket]}
  rules: {story: [child_blocked, fall_back, degraded], story/build: [attempts_spent]}
  ends: done

- name: Children under each are retried together, and approved one by one
  policy: {max_parallel: 1}
  stages:
    stories:
      each: [{gives: [login, search]}]
      run:
        stages:
          build:
            approval: after
            run: [{raises: permission, times: 2}, {gives: A, given: {item: login}}, {gives: B, given: {item: search}}]
  rules:
    stories: [task_escalated]
    stories/0: [child_escalated]
    stories/0/build: [past_limit]
    stories/1: [child_escalated]
    stories/1/build: [past_limit]
  ends: escalated
  then:
    - answer: retry
      rules:
        stories: [team_retried, task_escalated]
        stories/0: [child_retried, child_escalated]
        stories/0/build: [retried, approval_after]
        stories/1: [child_retried, child_escalated]
        stories/1/build: [retried, approval_after]
      ends: escalated
      escalation: {signal: APPROVAL_REQUIRED, within: stories/0/build, output: A}
    - answer: {choice: approve, item: 1}
      resume: false
      rules: {stories: [task_answered], stories/1/build: [output_approved]}
      ends: running
    - answer: {choice: approve, item: 0}
      rules:
        stories: [passed]
        stories/0: [passed]
        stories/0/build: [output_approved, passed]
        stories/1: [passed]
        stories/1/build: [passed]
      ends: done
      outputs: {stories: [{build: A}, {build: B}]}

- name: A child spends from the run's limit, and an abort undoes its effects
  policy: {max_cost: 1}
  stages:
    story:
      run:
        stages:
          build:
            effects: {branch: {run: [], undo: []}}
            run: [{calls: [branch], spends: {cost: 1}, swallows: true, gives: lost}]
  rules: {story: [child_blocked], story/build: [cut_by_limit]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED}
  results: {story: {cost: 1}}
  then:
    - answer: retry
      change:
        stages:
          story:
            run:
              stages:
                build:
                  effects: {branch: {run: [a branch], undo: [deleted]}}
                  run: [{calls: [branch], raises: permission}]
      rules: {story: [child_escalated], story/build: [work_goes_on, effect_ended, past_limit]}
      ends: escalated
    - {answer: abort, rules: {story: [abort_held, undone, abort_finished]}, ends: aborted}
