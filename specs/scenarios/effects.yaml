- name: After a crash no finished step is made again, and getting further spends no attempt
  stages:
    agent:
      max_attempts: 1
      steps: {think: [a plan], search: [crash, {raises: transient}]}
      run:
        - {calls: [think, search], gives: lost}
        - {calls: [think, search], gives: lost, given: {number: 1, key: same}}
  rules: {agent: [step_finished, progress_kept, step_finished, attempts_spent]}
  waits: {agent: [2]}
  ends: blocked

- name: Another approach makes its steps anew, but not an effect that has no undo
  stages:
    agent:
      steps: {think: [a plan, another plan]}
      effects: {refund: [refunded]}
      run:
        - {calls: [think, refund], gives: a rude reply}
        - {calls: [think, refund], gives: a kind reply, given: {effects: {has: refunded}}}
      verify: {kind: [{fail: be kind}, pass]}
  rules: {agent: [step_finished, effect_ended, retry, step_finished, passed]}
  ends: done

- name: An effect that a crash cut short is a question for a person, who says that it happened
  stages:
    agent:
      effects: {refund: [crash]}
      run: [{calls: [refund], gives: lost}, {calls: [refund], gives: sent, given: {number: 1}}]
      fallbacks: {apologise: []}
  rules: {agent: [effect_begun, effect_unknown]}
  ends: escalated
  escalation: {signal: OUTCOME_UNKNOWN, reason: {has: refund()}}
  then:
    - answer: {choice: retry, output: refunded}
      rules: {agent: [work_goes_on, passed]}
      ends: done

- name: So is one that timed out, even if the error was swallowed; the person says that it did not
  stages:
    agent:
      effects: {refund: [{raises: transient}, refunded]}
      run: [{calls: [refund], swallows: true, gives: sorry}, {calls: [refund], gives: sent}]
  rules: {agent: [effect_unknown]}
  ends: escalated
  then:
    - {answer: retry, rules: {agent: [work_goes_on, effect_ended, passed]}, ends: done}

- name: An effect of a gate is settled in the same way, and the work is kept
  stages:
    agent:
      effects: {publish: [{raises: transient}]}
      run: [a text]
      forks: {post: [{calls: [publish], gives: lost}, {calls: [publish], gives: posted}]}
  rules: {agent: [effect_unknown]}
  ends: escalated
  then:
    - {answer: {choice: retry, output: 7}, rules: {agent: [gates_go_on, passed]}, ends: done}

- name: An effect that itself refuses did not happen, and needs nobody
  stages:
    agent:
      effects: {refund: [{raises: logic}, refunded]}
      run: [{calls: [refund], gives: sent, times: 2}]
  rules: {agent: [effect_ended, retry, effect_ended, passed]}
  ends: done

- name: A lookup settles an effect that was cut short
  stages:
    agent:
      effects:
        refund: {run: [crash], lookup: [refunded]}
        mail: {run: [crash, sent], lookup: [{gives: null}]}
      run: [{calls: [refund, mail], gives: done, times: 3}]
  rules: {agent: [retry_after_wait, effect_ended, progress_kept, effect_ended, effect_ended, passed]}
  ends: done

- name: Words in an error prove nothing
  stages:
    agent:
      effects: {refund: [{error: HTTP 429 Too Many Requests}]}
      run: [{calls: [refund], gives: lost}]
  rules: {agent: [effect_unknown]}
  ends: escalated
  then:
    - answer: skip
      rules: {agent: [skip_held, doubt_left, skip_finished]}
      ends: done

- name: A doubt is looked up before a fallback, and a lookup that fails is tried again
  stages:
    agent:
      max_attempts: 2
      effects:
        book: {run: [crash], lookup: [{raises: transient}, flight 1], undo: [cancelled]}
      run: [{raises: logic}, {calls: [book], gives: lost}]
      fallbacks: {stay: [{gives: at home, given: {effects: []}}]}
  rules:
    agent:
      [retry, attempts_spent, fall_back, lookup_started, lookup_retried, lookup_started,
       effect_ended, looked_up, undone, degraded]
  ends: done

- name: A doubt that the work does not come back to is looked up before its output passes
  stages:
    agent:
      effects: {refund: {run: [crash], lookup: [{raises: permission}]}}
      run: [{calls: [refund], gives: lost}, something else]
  rules: {agent: [retry_after_wait, lookup_started, lookup_given_up, effect_unknown]}
  ends: escalated
  escalation: {signal: OUTCOME_UNKNOWN, reason: {has: a permission failure}}
  then:
    - {answer: retry, rules: {agent: [gates_go_on, passed]}, ends: done}

- name: A doubt is looked up before an output is accepted
  stages:
    agent:
      max_attempts: 1
      effects: {refund: {run: [crash], lookup: [refunded]}}
      run: [{calls: [refund], gives: lost}]
  rules: {agent: [attempts_spent]}
  ends: blocked
  then:
    - answer: {choice: accept, output: refunded}
      rules: {agent: [acceptance_held, lookup_started, effect_ended, looked_up, acceptance_finished]}
      ends: done

- name: Work that is recovering begins no new effect while it has not reached the old ones
  stages:
    agent:
      effects: {refund: [refunded], pay_back: []}
      run: [{calls: [refund], does: pause}, {calls: [pay_back], gives: lost}, {calls: [pay_back], gives: sent}]
  rules: {agent: [effect_ended, work_interrupted]}
  ends: running
  then:
    - rules: {agent: [effect_unknown]}
      ends: escalated
      escalation: {reason: pay_back() may repeat refund()}
    - {answer: {choice: retry, output: refunded}, rules: {agent: [work_goes_on, passed]}, ends: done}

- name: An output whose effects were undone cannot be accepted as it is
  stages:
    agent:
      max_attempts: 1
      effects: {book: {run: [flight 1], undo: [cancelled]}}
      run: [{calls: [book], gives: flight 1}]
      verify: {cheap: [{fail: too dear}]}
      fallbacks: {stay: [{raises: logic}]}
  rules: {agent: [effect_ended, attempts_spent, fall_back, undone, fallback_blocked]}
  ends: blocked
  then:
    - {answer: accept, refused: have been undone}

- name: Effects are undone before another approach and before a fallback, but not for a revision
  stages:
    agent:
      max_attempts: 2
      effects:
        book: {run: [flight 1, flight 2], undo: [{gives: null, times: 2}]}
      run: [{calls: [book], gives: a trip, times: 3}]
      verify: {fits: [{fail: a typo, marginal: true}, {fail: too dear, times: 2}, pass]}
      fallbacks: {stay: [{gives: at home, given: {effects: []}}]}
  rules:
    agent:
      [effect_ended, revise, retry, undo_started, undone, effect_ended, attempts_spent, fall_back,
       undo_started, undone, degraded]
  ends: done

- name: An undo is retried as work is, across a crash and an interruption
  stages:
    agent:
      effects: {book: {run: [flight 1], undo: [crash, interrupt, {raises: transient}, cancelled]}}
      run: [{calls: [book], raises: logic}, a train]
  rules: {agent: [effect_ended, retry, undo_retried, undo_interrupted]}
  ends: running
  then:
    - {rules: {agent: [undo_retried, undone, passed]}, waits: {agent: [8]}, ends: done}

- name: An undo that gives up is a protected stop; a person has it tried again, and then waives it
  stages:
    agent:
      effects: {book: {run: [flight 1], undo: [{raises: permission, times: 2}]}}
      run: [{calls: [book], raises: logic}, a train]
      fallbacks: {stay: []}
  rules: {agent: [effect_ended, retry, undo_given_up]}
  ends: escalated
  escalation: {signal: PERMISSION_REQUIRED, reason: {has: book() could not be undone}}
  then:
    - {answer: {choice: accept, output: x}, refused: it waits on an undo}
    - {answer: retry, rules: {agent: [undo_asked_again, undo_given_up]}, ends: escalated}
    - {answer: skip, rules: {agent: [undo_waived, passed]}, ends: done}

- name: Skip waits for the stage's effects to be undone
  stages:
    agent:
      effects: {book: {run: [flight 1], undo: [cancelled]}}
      run: [{calls: [book], raises: permission}]
  rules: {agent: [effect_ended, past_limit]}
  ends: escalated
  then:
    - {answer: skip, resume: false, rules: {agent: [skip_held]}, ends: running}
    - {rules: {agent: [undone, skip_finished]}, ends: done, outputs: {agent: null}}

- name: Abort undoes the effects of the whole run, newest first
  stages:
    flight:
      effects: {book: {run: [flight 1], undo: [{gives: null, given: {stage: flight}}]}}
      run: [{calls: [book], gives: booked}]
    hotel:
      effects: {reserve: {run: [room 1], undo: [{gives: null, given: {output: room 1}}]}}
      run: [{calls: [reserve], raises: permission}]
  rules: {flight: [effect_ended, passed], hotel: [effect_ended, past_limit]}
  ends: escalated
  then:
    - {answer: abort, resume: false, rules: {hotel: [abort_held]}, ends: running}
    - {rollback: {to: flight}, refused: is being aborted}
    - {rules: {hotel: [undone, undone, abort_finished]}, ends: aborted}

- name: A rollback undoes what the reopened and the withdrawn stages did
  stages:
    flight:
      effects: {book: {run: [flight 1, flight 2], undo: [cancelled]}}
      run: [{calls: [book], gives: booked, times: 2}]
    hotel:
      effects: {reserve: {run: [room 1, room 2], undo: [cancelled]}}
      run: [{calls: [reserve], gives: reserved, times: 2}]
  rules: {flight: [effect_ended, passed], hotel: [effect_ended, passed]}
  ends: done
  then:
    - rollback: {to: flight}
      rules: {flight: [reopened, undone, undone, effect_ended, passed], hotel: [withdrawn, effect_ended, passed]}
      ends: done

- name: A task is deferred once its effects are undone
  stages:
    trip:
      tasks:
        hotel: [a room]
        car:
          critical: false
          effects: {hire: {run: [car 1], undo: [cancelled]}}
          run: [{calls: [hire], raises: invalid_input}]
  rules:
    trip: [degraded]
    trip/hotel: [passed]
    trip/car: [effect_ended, past_limit, deferral_held, undone, deferral_finished]
  ends: done

- name: A spending limit stops the next step, and a higher one lets the work go on where it was
  policy: {max_cost: 1}
  stages:
    agent:
      steps: {think: [{gives: a plan, spends: {cost: 1}}], write: []}
      run: [{calls: [think, write], swallows: true, gives: sorry}]
      fallbacks: {cheap: []}
  rules: {agent: [spent, step_finished, cut_by_limit]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED, to: user, reason: {has: max_cost is 1}}
  then:
    - {answer: retry, rules: {agent: [work_goes_on, limit_reached]}, ends: blocked}
    - answer: retry
      change:
        policy: {max_cost: 5}
        stages:
          agent:
            steps: {think: [], write: [{gives: a text, spends: {cost: 0.5}}]}
            run: [{calls: [think, write], gives: a text, given: {number: 1}}]
            fallbacks: {cheap: []}
      rules: {agent: [work_goes_on, step_finished, passed]}
      ends: done
      results: {agent: {cost: 1.5}}

- name: Work that ends at the limit is kept, and its gates wait
  policy: {max_tokens: 100}
  stages:
    write:
      run: [{gives: a text, spends: {tokens: 100}}]
      reviews: {critic: []}
  rules: {write: [limit_reached]}
  ends: blocked
  then:
    - answer: retry
      change: {stages: {write: {run: [], reviews: {critic: [pass]}}}}
      rules: {write: [gates_go_on, passed]}
      ends: done

- name: The time limit cuts the work under way, which spends no attempt
  policy: {max_time: 1000}
  stages:
    write: [{does: timeout, given: {timeout: 1000}}]
  rules: {write: [cut_by_limit]}
  ends: blocked
  escalation: {reason: {has: max_time is 1000}}
  then:
    - answer: retry
      change: {stages: {write: [{gives: a text, given: {number: 1}}]}}
      rules: {write: [work_goes_on, passed]}
      ends: done

- name: A limit stops a team, and one retry lets all of it go on
  policy: {max_cost: 1, max_parallel: 1}
  stages:
    team:
      tasks:
        one:
          steps: {think: [{gives: a plan, spends: {cost: 1}}], write: []}
          run: [{calls: [think, write], gives: lost}]
        two: []
  rules: {team: [limit_reached], team/one: [step_finished, cut_by_limit]}
  ends: blocked
  then:
    - answer: retry
      change: {stages: {team: {tasks: {one: [a text], two: [another]}}}}
      rules: {team: [work_goes_on, passed], team/one: [work_goes_on, passed], team/two: [passed]}
      ends: done
      results: {team: {cost: 1, attempts: 1}}

- name: A team whose last task met the limit says so
  policy: {max_cost: 1}
  stages:
    team:
      tasks:
        one:
          steps: {think: [{gives: a plan, spends: {cost: 1}}], write: []}
          run: [{calls: [think, write], gives: lost}]
  rules: {team: [task_at_limit], team/one: [step_finished, cut_by_limit]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED}
