# A stage with tasks: each goes through the machine by itself.

- name: The first assignee has two attempts, and each later one goes to the next
  stages:
    team:
      tasks:
        code:
          assignees: [junior, senior, principal]
          max_attempts: 5
          run:
            - {raises: logic, times: 2, given: {assignee: junior}}
            - {raises: logic, given: {assignee: senior}}
            - {raises: logic, given: {assignee: principal}}
            - {gives: code, given: {assignee: principal}}
  rules: {team: [passed], team/code: [retry, retry, retry, retry, passed]}
  ends: done

- name: A task waits while one that it needs is retried
  stages:
    team:
      tasks:
        client: {needs: [api], run: [{gives: a client, given: {number: 1, needs: {api: v2}}}]}
        api: {run: [timeout, v1, v2], verify: {schema: [{fail: no errors defined}, pass]}}
  rules: {team: [passed], team/api: [retry_after_wait, retry, passed], team/client: [passed]}
  ends: done

- name: A crash in mid-team redoes no finished task
  stages:
    team:
      tasks:
        api: [an api]
        client: {needs: [api], run: [crash, a client]}
  rules: {team: [passed], team/api: [passed], team/client: [retry_after_wait, passed]}
  ends: done

- name: A task that the team can do without is deferred, and left out of the rating
  stages:
    team:
      tasks:
        code: {run: [code], rate: [[90, 60, 90]]}
        logo: {critical: false, run: [one, two], rate: [[10, 10, 10], [20, 20, 20]]}
  rules: {team: [degraded], team/code: [yellow, passed], team/logo: [retry, past_limit, deferred]}
  ends: done
  outputs: {team: {code: code, logo: null}}
  results: {team: {score: 60}, team/logo: {outcome: deferred}}

- name: A critical task fails the stage once the rest have run, and a retry keeps those
  stages:
    team:
      tasks:
        api:
          assignees: [junior, senior]
          run: [{raises: logic, times: 3}, {gives: an api, given: {tactic: guided, assignee: junior}}]
        client: {needs: [api], run: [a client]}
        docs: [docs]
  rules: {team: [task_failed], team/api: [retry, retry, attempts_spent], team/docs: [passed]}
  ends: escalated
  escalation: {task: api, signal: TASK_FAILED, to: orchestrator}
  then:
    - answer: retry
      rules: {team: [team_retried, passed], team/api: [retried, passed], team/client: [passed]}
      ends: done

- name: A needed task is not deferred until an answer drops the need
  stages:
    team:
      tasks:
        survey: {critical: false, run: [{raises: resource}]}
        report: {needs: [survey], run: [{gives: a report, given: {needs: {}}}]}
  rules: {team: [task_escalated], team/survey: [past_limit]}
  ends: escalated
  escalation: {task: survey, signal: RESOURCE_REQUIRED, to: team_lead}
  then:
    - answer: {choice: retry, task: report, drop_need: survey}
      rules: {team: [task_answered, degraded], team/survey: [deferred], team/report: [retried, passed]}
      ends: done

- name: Of several stopped tasks a protected one speaks first, then the first declared
  stages:
    team:
      alternative: {if_failed: [release], stages: {solo: []}}
      tasks:
        api: {max_attempts: 1, run: [{raises: logic}]}
        data: [{raises: resource}]
        logo: {critical: false, run: [{raises: permission}]}
    release: []
  rules:
    team: [task_escalated]
    team/api: [attempts_spent]
    team/data: [past_limit]
    team/logo: [past_limit]
  ends: escalated
  escalation: {task: logo, signal: PERMISSION_REQUIRED, to: user}
  then:
    - answer: {choice: skip, task: logo}
      rules: {team: [task_answered, task_failed], team/logo: [skipped]}
      ends: escalated
      escalation: {task: api, signal: TASK_FAILED}

- name: A team whose tasks were all deferred has failed
  stages:
    team:
      tasks:
        logo: {critical: false, run: [{raises: resource}, a logo]}
  rules: {team: [all_deferred], team/logo: [past_limit, deferred]}
  ends: escalated
  escalation: {signal: TASK_FAILED, to: orchestrator}
  then:
    - answer: retry
      rules: {team: [team_retried, passed], team/logo: [retried, passed]}
      ends: done

- name: A failed team can take an alternative path, but not round a protected stop
  stages:
    team:
      alternative: {stages: {solo: [done alone]}}
      tasks:
        api: [{raises: permission}, {raises: resource}]
  rules: {team: [task_escalated], team/api: [past_limit]}
  ends: escalated
  then:
    - answer: retry
      rules:
        team: [team_retried, task_escalated, replaced]
        team/api: [retried, past_limit]
        solo: [passed]
      ends: done
      outputs: {solo: done alone, team: done alone}

- name: A task that must not be repeated is never deferred
  stages:
    team:
      tasks:
        announce: {critical: false, idempotent: false, run: [{raises: resource}]}
        code: [code]
  rules: {team: [task_escalated], team/announce: [past_limit], team/code: [passed]}
  ends: escalated

- name: Nor is a task whose check is broken, and a retry keeps its output
  stages:
    team:
      tasks:
        logo: {critical: false, run: [a logo], verify: {size: [null, null, null, pass]}}
  rules: {team: [task_escalated], team/logo: [gate_retry, gate_retry, gate_broken]}
  ends: escalated
  escalation: {task: logo, signal: GATE_BROKEN, to: team_lead}
  then:
    - answer: retry
      rules: {team: [team_retried, passed], team/logo: [checks_retried, passed]}
      ends: done

- name: A task's result for another stage halts the team
  stages:
    team:
      tasks:
        api: [{gives: a plan, for_stage: planning}]
        client: {needs: [api], run: []}
  rules: {team: [halted], team/api: [step_mismatch]}
  ends: aborted
  escalation: {task: api, signal: STEP_MISMATCH}

# --- Answers for one task

- name: A task can be retried with another assignee
  stages:
    team:
      tasks:
        api:
          assignees: [junior]
          run: [{raises: invalid_input}, {gives: an api, given: {assignee: contractor}}]
  rules: {team: [task_escalated], team/api: [past_limit]}
  ends: escalated
  then:
    - {answer: {choice: retry, task: nobody}, refused: nobody}
    - answer: {choice: retry, task: api, assignee: contractor}
      rules: {team: [task_answered, passed], team/api: [retried, passed]}
      ends: done

- name: An accepted task feeds those that need it, and degrades the stage
  stages:
    team:
      tasks:
        api: [{error: boom}]
        client: {needs: [api], run: [{gives: a client, given: {needs: {api: by hand}}}]}
  rules: {team: [task_escalated], team/api: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: accept, task: api, output: by hand}
      rules: {team: [task_answered, degraded], team/api: [accepted], team/client: [passed]}
      ends: done

- name: So does a skipped one, with nothing
  stages:
    team:
      tasks:
        api: [{error: boom}]
        client: {needs: [api], run: [{gives: a mock, given: {needs: {api: null}}}]}
  rules: {team: [task_escalated], team/api: [past_limit]}
  ends: escalated
  then:
    - answer: {choice: skip, task: api}
      rules: {team: [task_answered, degraded], team/api: [skipped], team/client: [passed]}
      ends: done

- name: A team waits for its approvals like any stage
  stages:
    team:
      approval: before
      tasks:
        tidy: [{asks: "may I delete these?"}, deleted]
  rules: {team: [approval_before]}
  ends: escalated
  then:
    - answer: approve
      rules: {team: [start_approved, task_escalated], team/tidy: [approval_asked]}
      ends: escalated
    - answer: approve
      rules: {team: [task_answered, passed], team/tidy: [work_approved, passed]}
      ends: done

- name: A rollback to a team reopens every task
  stages:
    team:
      tasks:
        api: [v1, {gives: v2, given: {tactic: enhance, feedback: add paging}}]
        client: {needs: [api], run: [one, {gives: two, given: {needs: {api: v2}}}]}
  rules: {team: [passed], team/api: [passed], team/client: [passed]}
  ends: done
  then:
    - rollback: {to: team, note: add paging}
      rules: {team: [reopened, passed], team/api: [reopened, passed], team/client: [reopened, passed]}
      ends: done

- name: A rollback past a team starts its tasks afresh
  stages:
    plan: [a plan, another]
    team:
      tasks:
        api:
          - raises: logic
          - raises: resource
          - {gives: an api, given: {approach: A, tactic: null, feedback: ""}}
  rules: {plan: [passed], team: [task_escalated], team/api: [retry, past_limit]}
  ends: escalated
  then:
    - rollback: {to: plan}
      rules: {plan: [reopened, passed], team: [withdrawn, passed], team/api: [withdrawn, passed]}
      ends: done
