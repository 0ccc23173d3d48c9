# The checks and reviews of a team stage are its lead's, and their verdicts go to the tasks.

- name: The lead sends one task back, and what was built on it is revised at no cost
  stages:
    team:
      tasks:
        api: [v1, {gives: v2, given: {number: 2, approach: B, tactic: constrain, feedback: add paging}}]
        client:
          needs: [api]
          max_attempts: 1
          run: [one, {gives: two, given: {number: 1, revision: 1, needs: {api: v2}}}]
        guide: {needs: [client], run: [old, {gives: new, given: {needs: {client: two}}}]}
        logo: [a logo]
      reviews:
        lead: [{fail: add paging, tasks: [api]}, pass]
  rules:
    team: [sent_back, passed]
    team/api: [passed, retry, passed]
    team/client: [passed, need_changed, passed]
    team/guide: [passed, need_changed, passed]
    team/logo: [passed]
  ends: done
  outputs: {team: {api: v2, client: two, guide: new, logo: a logo}}
  results: {team: {attempts: 1}}

- name: A marginal verdict that names nobody has every task that passed revised
  stages:
    team:
      tasks:
        api: [v1, {gives: v2, given: {number: 1, tactic: revise, output: v1}}]
        docs: [old, {gives: new, given: {feedback: use one spelling}}]
        logo: {critical: false, run: [{raises: resource}]}
      verify:
        spelling: [{fail: use one spelling, marginal: true}, pass]
  rules:
    team: [sent_back, degraded]
    team/api: [passed, revise, passed]
    team/docs: [passed, revise, passed]
    team/logo: [past_limit, deferred]
  ends: done

- name: Teammates who disagree get the lead's synthesis, and run again
  stages:
    team:
      tasks:
        outline: [with prices, {gives: agreed, given: {tactic: reconcile, feedback: prices go last}}]
        summary: [without prices, {gives: agreed, given: {tactic: reconcile}}]
      verify:
        agree: [{fail: prices go last, kind: contradiction, tasks: [outline, summary]}, pass]
  rules:
    team: [sent_back, passed]
    team/outline: [passed, retry, passed]
    team/summary: [passed, retry, passed]
  ends: done

- name: If they still disagree, the orchestrator must review the design
  stages:
    team:
      tasks:
        outline: [with prices, with prices]
        summary: [without prices]
      reviews:
        lead: [{fail: they disagree, kind: contradiction, tasks: [outline], times: 2}]
  rules:
    team: [sent_back, sent_back, task_escalated]
    team/outline: [passed, retry, passed, past_limit]
    team/summary: [passed]
  ends: escalated
  escalation: {task: outline, signal: DESIGN_REVIEW_REQUIRED, to: orchestrator}

- name: A task that the lead keeps rejecting is reassigned, and then blocks the stage
  stages:
    team:
      tasks:
        api: {assignees: [junior, senior], run: [v1, v2, {gives: v3, given: {assignee: senior}}, v4]}
        docs: [docs]
      reviews:
        lead: [{fail: add paging, tasks: [api], times: 3}, pass]
  rules:
    team: [sent_back, sent_back, sent_back, named_task_spent]
    team/api: [passed, retry, passed, retry, passed, attempts_spent]
    team/docs: [passed]
  ends: blocked
  escalation: {task: api, signal: ATTEMPTS_EXHAUSTED, to: user}
  then:
    - answer: retry
      rules: {team: [team_retried, passed], team/api: [retried, passed]}
      ends: done

- name: A rejected task that the team can do without is deferred, and the lead looks again
  stages:
    team:
      tasks:
        code: [code]
        logo: {critical: false, max_attempts: 1, run: [a smudge]}
      reviews:
        lead: [{fail: unreadable, tasks: [logo]}, {pass: true, given: {output: {code: code, logo: null}}}]
  rules:
    team: [sent_back, degraded]
    team/code: [passed]
    team/logo: [passed, attempts_spent, deferred]
  ends: done

- name: The lead's spent budget goes to the orchestrator, and a retry to the tasks last named
  policy: {review_budget: 2}
  stages:
    team:
      tasks:
        api: [v1, v2]
        docs: [old, {gives: new, given: {tactic: guided, feedback: "a dead link\nsee the wiki"}}]
      reviews:
        lead:
          - {fail: a typo, marginal: true, tasks: [api]}
          - {fail: a dead link, marginal: true, tasks: [docs]}
          - pass
  rules: {team: [sent_back, review_budget_spent], team/api: [passed, revise, passed], team/docs: [passed]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED, to: orchestrator}
  then:
    - answer: {choice: retry, note: see the wiki}
      rules: {team: [team_retried, passed], team/docs: [retried, passed]}
      ends: done

- name: Once any verdict names a task only that one is sent back, and it hears the general ones too
  stages:
    team:
      tasks:
        api: [v1, {gives: v2, given: {feedback: "add paging\nuse one spelling"}}]
        docs: [docs]
      verify:
        paging: [{fail: add paging, tasks: [api]}, pass]
        spelling: [{fail: use one spelling}, pass]
  rules: {team: [sent_back, passed], team/api: [passed, retry, passed], team/docs: [passed]}
  ends: done

- name: Two leads who both reject firmly stop the team at once
  stages:
    team:
      tasks: {api: [v1]}
      reviews: {product: [{fail: add more}], security: [{fail: expose less}]}
  rules: {team: [reviews_contradict], team/api: [passed]}
  ends: escalated
  escalation: {signal: DESIGN_REVIEW_REQUIRED, to: team_lead}

- name: A lead's broken gate troubles no task
  stages:
    team:
      tasks: {api: [v1]}
      verify: {builds: [{error: boom}, pass]}
  rules: {team: [gate_hopeless], team/api: [passed]}
  ends: escalated
  then:
    - {answer: retry, rules: {team: [checks_retried, passed]}, ends: done}

- name: The lead cannot have an unrepeatable task redone unasked
  stages:
    team:
      tasks:
        announce: {idempotent: false, run: [sent]}
      reviews: {lead: [{fail: a typo, marginal: true}]}
  rules: {team: [sent_back, task_escalated], team/announce: [passed, not_repeatable]}
  ends: escalated
  escalation: {task: announce, signal: DECISION_REQUIRED, to: user}

- name: Nor is it redone because what it was built on has changed
  stages:
    team:
      tasks:
        notes: [v1, v2]
        announce: {needs: [notes], idempotent: false, run: [sent]}
      reviews: {lead: [{fail: the date is wrong, tasks: [notes]}, pass]}
  rules:
    team: [sent_back, task_escalated]
    team/notes: [passed, retry, passed]
    team/announce: [passed, stale_not_repeatable]
  ends: escalated
  escalation: {task: announce, signal: DECISION_REQUIRED}
  then:
    - answer: {choice: accept, task: announce}
      rules: {team: [task_answered, degraded], team/announce: [accepted]}
      ends: done
      outputs: {team: {notes: v2, announce: sent}}

- name: A task that is named along with one it needs spends one attempt, after that one
  stages:
    team:
      tasks:
        client: {needs: [api], run: [one, {gives: two, given: {number: 2, revision: 0, needs: {api: v2}}}]}
        api: [v1, v2]
      reviews: {lead: [{fail: add paging, tasks: [client, api]}, pass]}
  rules: {team: [sent_back, passed], team/api: [passed, retry, passed], team/client: [passed, retry, passed]}
  ends: done

- name: A skipped task stays skipped when what it needed is redone
  stages:
    team:
      tasks:
        api: [v1, v2]
        client: {needs: [api], run: [{error: boom}]}
      reviews: {lead: [{fail: add paging}, pass]}
  rules: {team: [task_escalated], team/api: [passed], team/client: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: skip, task: client}
      rules: {team: [task_answered, sent_back, degraded], team/api: [retry, passed], team/client: [skipped]}
      ends: done

- name: The lead's rejections spend the budget of the stage, and not those of its tasks
  policy: {verify_budget: 2}
  stages:
    team:
      tasks:
        api: {run: [v1, v2, v3], verify: {style: [pass, {fail: a typo, marginal: true}, pass]}}
      verify: {builds: [{fail: a warning, marginal: true, times: 2}]}
  rules: {team: [sent_back, verify_budget_spent], team/api: [passed, revise, revise, passed]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED, to: team_lead}
  then:
    - {answer: accept, rules: {team: [accepted]}, ends: done, outputs: {team: {api: v3}}}

- name: If the lead has named nobody, a retry goes to every task
  stages:
    team:
      approval: after
      tasks:
        api: [v1, {gives: v2, given: {tactic: guided, feedback: plainer}}]
        docs: [old, {gives: new, given: {tactic: guided, feedback: plainer}}]
  rules: {team: [approval_after], team/api: [passed], team/docs: [passed]}
  ends: escalated
  then:
    - answer: {choice: retry, note: plainer}
      rules:
        team: [team_retried, approval_after]
        team/api: [retried, passed]
        team/docs: [retried, passed]
      ends: escalated

- name: A task that waits at a broken gate is revised when what it needs is replaced
  stages:
    team:
      tasks:
        api: [v1]
        client:
          needs: [api]
          run: [old, {gives: new, given: {revision: 1, needs: {api: v2}, key: new}}]
          verify: {builds: [{error: boom}, pass]}
  rules: {team: [task_escalated], team/api: [passed], team/client: [gate_hopeless]}
  ends: escalated
  then:
    - answer: {choice: accept, task: api, output: v2}
      rules: {team: [task_answered, degraded], team/api: [accepted], team/client: [need_changed, passed]}
      ends: done
      outputs: {team: {api: v2, client: new}}

- name: A deferred task gets another go when what it needs is mended
  stages:
    team:
      tasks:
        api: [v1, v2]
        client:
          needs: [api]
          critical: false
          run: [{raises: invalid_input}, {gives: built, given: {number: 1, revision: 1, needs: {api: v2}}}]
      reviews: {lead: [{fail: add paging, tasks: [api]}, pass]}
  rules:
    team: [sent_back, passed]
    team/api: [passed, retry, passed]
    team/client: [past_limit, deferred, need_changed, passed]
  ends: done

- name: The lead can call for a task that was skipped
  stages:
    team:
      tasks:
        api: [v1]
        docs: [{error: boom}, written]
      reviews: {lead: [{fail: the docs are missing, tasks: [docs]}, pass]}
  rules: {team: [task_escalated], team/api: [passed], team/docs: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: skip, task: docs}
      rules: {team: [task_answered, sent_back, passed], team/docs: [skipped, retry, passed]}
      ends: done

- name: An accepted task is revised too, when what it needs is redone
  stages:
    team:
      tasks:
        api: [v1, v2]
        client: {needs: [api], run: [{error: boom}, {gives: built, given: {output: by hand, needs: {api: v2}}}]}
      reviews: {lead: [{fail: add paging, tasks: [api]}, pass]}
  rules: {team: [task_escalated], team/api: [passed], team/client: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: accept, task: client, output: by hand}
      rules:
        team: [task_answered, sent_back, passed]
        team/api: [retry, passed]
        team/client: [accepted, need_changed, passed]
      ends: done
