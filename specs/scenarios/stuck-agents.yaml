# The work shows its tool calls to the watchdog. A stop fails the attempt, with no retry left.

- name: The same call with the same result three times, with nothing new between, is a loop
  stages:
    agent:
      run:
        - tools:
            - {call: read, with: {page: 1}, gets: a page}
            - {call: search, with: {q: tides}, gets: nothing}
            - {call: read, with: {page: 1}, gets: a page}
            - {call: search, with: {q: tides}, gets: nothing, times: 2}
          watchdog: {status: turn 4, health: all up, logs: search was slow}
      fallbacks: {template: []}
  advice: [stop]
  rules: {agent: [noted, past_limit]}
  ends: escalated
  escalation:
    kind: loop_detected
    signal: LOOP_DETECTED
    to: user
    evidence: {has: [pattern, turn 4, all up, search was slow]}

- name: Checking again after each new edit is work
  stages:
    agent:
      - tools:
          - {call: lint, gets: 0 issues}
          - {call: edit, with: {file: a}}
          - {call: lint, gets: 0 issues}
          - {call: edit, with: {file: b}}
          - {call: lint, gets: 0 issues}
        gives: tidied
  advice: []
  rules: {agent: [passed]}
  ends: done

- name: A polling tool may repeat itself
  stages:
    agent:
      - tools: [{call: job_status, gets: pending, times: 6}]
        watchdog: {polling: [job_status]}
        gives: finished
  advice: []
  rules: {agent: [passed]}
  ends: done

- name: A tool call that times out is made once more, within the attempt
  stages:
    agent:
      - tools: [{call: read, errors: [Read timed out], gets: a page}]
        gives: a summary
  advice: [retry]
  rules: {agent: [noted, passed]}
  ends: done
  results: {agent: {attempts: 1}}

- name: If it fails again, the user is told
  stages:
    agent:
      - tools: [{call: read, errors: [Read timed out, Connection reset by peer]}]
  advice: [retry, stop]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation: {kind: transient_ipc, signal: RESOURCE_REQUIRED, to: user}

- name: A tool that is not in the toolset is requested from the orchestrator
  stages:
    agent:
      - tools: [{call: browse}]
        watchdog: {tools: [search]}
  advice: [stop]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation:
    {kind: tool_not_found, signal: CAPABILITY_REQUIRED, to: orchestrator, evidence: {has: browse}}

- name: So is a tool whose use is denied
  stages:
    agent:
      - tools: [{call: deploy, errors: [Permission denied]}]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation: {kind: tool_not_found, signal: CAPABILITY_REQUIRED}

- name: The host can let the model try another tool first
  stages:
    agent:
      - tools: [{call: browse}, {call: search, gets: a page}]
        watchdog: {tools: [search], max_corrections: 1}
        gives: a summary
  advice: [correct]
  rules: {agent: [passed]}
  ends: done

- name: A result that contradicts a known fact has the agent re-anchored
  stages:
    agent:
      - tools: [{call: git_status, gets: {branch: fix}}, {call: git_log, gets: {branch: fix}}]
        watchdog: {anchor: {branch: main}, status: {branch: fix}}
        gives: committed
  advice: [reanchor]
  rules: {agent: [passed]}
  ends: done

- name: A second drift hands the work off
  stages:
    agent:
      - tools: [{call: git_status, gets: {branch: fix}}, {call: git_log, gets: {branch: old}}]
        watchdog: {anchor: {branch: main}, status: {branch: fix}}
  advice: [reanchor, stop]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation: {kind: context_drift, signal: HANDOFF, to: orchestrator}

- name: An approval that never comes is shown to the user, and not bypassed
  stages:
    agent:
      run:
        - tools: [{call: delete, with: {path: old}, unapproved: true}]
          watchdog: {status: parked}
      fallbacks: {back_door: []}
  advice: [stop]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation: {kind: approval_blocked, signal: APPROVAL_REQUIRED, to: user, evidence: {has: parked}}

- name: Three calls running that have nothing to do with the task hand it back, with the context
  stages:
    agent:
      - tools: [{call: weather}, {call: dice}, {call: horoscope}]
        watchdog: {task_tools: [search]}
  advice: [correct, correct, stop]
  rules: {agent: [past_limit]}
  ends: escalated
  escalation:
    kind: model_confusion
    signal: HANDOFF
    to: orchestrator
    evidence: {has: [weather, dice, horoscope]}
