# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: report
workflow: report
status: escalated
current_step: publish
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:00:02.068Z"
event: 27
escalation:
  id: e27
  stage: publish
  task: null
  kind: approval_blocked
  signal: APPROVAL_REQUIRED
  to: user
  reason: the stage waits for approval to start
  rule: approval_before
  choices:
  - approve
  - retry
  - accept
  - skip
  - abort
  evidence: null
  item: null
  items: []
  within: null
  request: an approval
steps:
  plan:
    completion_status: DONE
    outcome: passed
    completion_timestamp: "2025-12-25T00:00:00.000Z"
    attempt_count: 1
    pacs_score: null
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      completion_timestamp: "2025-12-25T00:00:00.000Z"
      output_event: 2
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs:
      attempt-1: fine
  research:
    completion_status: DONE
    outcome: degraded
    completion_timestamp: "2025-12-25T00:00:00.000Z"
    attempt_count: 4
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 4
      classification: logic
      root_cause: attempt 1 failed
      approach_used: A
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: retry
      traceback: "  File \"work.py\", line 1, in work\nStageError"
    - attempt: 2
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 5
      classification: logic
      root_cause: attempt 2 failed
      approach_used: B
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: retry
      traceback: "  File \"work.py\", line 1, in work\nStageError"
    - attempt: 3
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 6
      classification: logic
      root_cause: attempt 3 failed
      approach_used: C
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: attempts_spent
      traceback: "  File \"work.py\", line 1, in work\nStageError"
    retry_history:
    - attempt: 1
      approach: A
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: null
      pacs_score: null
      failure_reason: attempt 1 failed
    - attempt: 2
      approach: B
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: null
      pacs_score: null
      tactic: constrain
      feedback: attempt 1 failed
      failure_reason: attempt 2 failed
    - attempt: 3
      approach: C
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: null
      pacs_score: null
      tactic: restructure
      feedback: attempt 2 failed
      failure_reason: attempt 3 failed
    - attempt: 4
      approach: cache
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      tactic: fallback
      feedback: attempt 3 failed
      impact: low
      completion_timestamp: "2025-12-25T00:00:00.000Z"
      output_event: 7
    state_snapshots:
    - attempt: 1
      event: 3
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 2
      event: 4
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 3
      event: 5
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 4
      event: 6
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs:
      attempt-4: fine
  model:
    completion_status: DONE
    outcome: replaced
    completion_timestamp: "2025-12-25T00:00:00.000Z"
    attempt_count: 1
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 8
      classification: invalid_input
      root_cause: attempt 1 failed
      approach_used: A
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: past_limit
      traceback: "  File \"work.py\", line 1, in work\nStageError"
    retry_history:
    - attempt: 1
      approach: A
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: null
      pacs_score: null
      failure_reason: attempt 1 failed
    state_snapshots:
    - attempt: 1
      event: 7
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs: {}
  summarise:
    completion_status: DONE
    outcome: passed
    completion_timestamp: "2025-12-25T00:00:00.000Z"
    attempt_count: 2
    pacs_score: null
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      completion_timestamp: "2025-12-25T00:00:00.000Z"
      output_event: 9
      output: fine
    - attempt: 2
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      round: 2
      tactic: enhance
      feedback: "The later stage 'outline' failed: name your sources"
      completion_timestamp: "2025-12-25T00:00:00.000Z"
      output_event: 12
    state_snapshots:
    - attempt: 1
      event: 8
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 2
      event: 11
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs:
      attempt-2: fine
  outline:
    completion_status: DONE
    outcome: passed
    completion_timestamp: "2025-12-25T00:00:00.000Z"
    attempt_count: 2
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 11
      classification: logic
      root_cause: name your sources
      approach_used: A
      detected_at: L1 verification
      gate_broke: false
      classified_by: check_rejected
      decided_by: failures_roll_back
    retry_history:
    - attempt: 1
      approach: A
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: FAIL
      pacs_score: null
      failure_reason: name your sources
      output_event: 10
      output: fine
    - attempt: 2
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      round: 2
      completion_timestamp: "2025-12-25T00:00:00.000Z"
      output_event: 13
    state_snapshots:
    - attempt: 1
      event: 9
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 2
      event: 12
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs:
      attempt-2: fine
  write:
    completion_status: DONE
    outcome: degraded
    completion_timestamp: "2025-12-25T00:00:02.068Z"
    attempt_count: 1
    pacs_score: null
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:02.068Z"
      verification_status: PASS
      pacs_score: null
      completion_timestamp: "2025-12-25T00:00:02.068Z"
    state_snapshots:
    - attempt: 1
      event: 14
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs:
      attempt-1:
        figures: fine
        text: fine
        layout: fine
        index: null
    tasks:
    - task_id: figures
      teammate: ana
      completion_status: DONE
      outcome: passed
      completion_timestamp: "2025-12-25T00:00:02.068Z"
      attempt_count: 2
      pacs_score: null
      failures:
      - attempt: 1
        revision: 0
        timestamp: "2025-12-25T00:00:00.000Z"
        event: 15
        classification: transient
        root_cause: attempt 1 failed
        approach_used: A
        detected_at: execution
        gate_broke: false
        classified_by: declared
        decided_by: retry_after_wait
        traceback: "  File \"work.py\", line 1, in work\nStageError"
      retry_history:
      - attempt: 1
        approach: A
        status: FAIL
        timestamp_start: "2025-12-25T00:00:00.000Z"
        timestamp_end: "2025-12-25T00:00:00.000Z"
        verification_status: null
        pacs_score: null
        teammate: ana
        failure_reason: attempt 1 failed
      - attempt: 2
        approach: A
        status: PASS
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: PASS
        pacs_score: null
        tactic: extend_timeout
        teammate: ana
        completion_timestamp: "2025-12-25T00:00:02.068Z"
        output_event: 17
      state_snapshots:
      - attempt: 1
        event: 14
        timestamp: "2025-12-25T00:00:00.000Z"
      - attempt: 2
        event: 16
        timestamp: "2025-12-25T00:00:02.068Z"
      outputs:
        attempt-2: fine
    - task_id: text
      teammate: null
      completion_status: DONE
      outcome: passed
      completion_timestamp: "2025-12-25T00:00:02.068Z"
      attempt_count: 1
      pacs_score: null
      failures: []
      retry_history:
      - attempt: 1
        approach: A
        status: PASS
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: PASS
        pacs_score: null
        completion_timestamp: "2025-12-25T00:00:02.068Z"
        output_event: 18
      state_snapshots:
      - attempt: 1
        event: 17
        timestamp: "2025-12-25T00:00:02.068Z"
      outputs:
        attempt-1: fine
    - task_id: layout
      teammate: null
      completion_status: DONE
      outcome: passed
      completion_timestamp: "2025-12-25T00:00:02.068Z"
      attempt_count: 1
      pacs_score: null
      failures: []
      retry_history:
      - attempt: 1
        approach: A
        status: PASS
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: PASS
        pacs_score: null
        completion_timestamp: "2025-12-25T00:00:02.068Z"
        output_event: 20
      state_snapshots:
      - attempt: 1
        event: 19
        timestamp: "2025-12-25T00:00:02.068Z"
      outputs:
        attempt-1: fine
    - task_id: index
      teammate: null
      completion_status: DONE
      outcome: deferred
      completion_timestamp: "2025-12-25T00:00:02.068Z"
      attempt_count: 3
      pacs_score: null
      failures:
      - attempt: 1
        revision: 0
        timestamp: "2025-12-25T00:00:02.068Z"
        event: 21
        classification: logic
        root_cause: attempt 1 failed
        approach_used: A
        detected_at: execution
        gate_broke: false
        classified_by: declared
        decided_by: retry
        traceback: "  File \"work.py\", line 1, in work\nStageError"
      - attempt: 2
        revision: 0
        timestamp: "2025-12-25T00:00:02.068Z"
        event: 22
        classification: logic
        root_cause: attempt 2 failed
        approach_used: B
        detected_at: execution
        gate_broke: false
        classified_by: declared
        decided_by: retry
        traceback: "  File \"work.py\", line 1, in work\nStageError"
      - attempt: 3
        revision: 0
        timestamp: "2025-12-25T00:00:02.068Z"
        event: 23
        classification: logic
        root_cause: attempt 3 failed
        approach_used: C
        detected_at: execution
        gate_broke: false
        classified_by: declared
        decided_by: attempts_spent
        traceback: "  File \"work.py\", line 1, in work\nStageError"
      retry_history:
      - attempt: 1
        approach: A
        status: FAIL
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: null
        pacs_score: null
        failure_reason: attempt 1 failed
      - attempt: 2
        approach: B
        status: FAIL
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: null
        pacs_score: null
        tactic: constrain
        feedback: attempt 1 failed
        failure_reason: attempt 2 failed
      - attempt: 3
        approach: C
        status: FAIL
        timestamp_start: "2025-12-25T00:00:02.068Z"
        timestamp_end: "2025-12-25T00:00:02.068Z"
        verification_status: null
        pacs_score: null
        tactic: restructure
        feedback: attempt 2 failed
        failure_reason: attempt 3 failed
      state_snapshots:
      - attempt: 1
        event: 20
        timestamp: "2025-12-25T00:00:02.068Z"
      - attempt: 2
        event: 21
        timestamp: "2025-12-25T00:00:02.068Z"
      - attempt: 3
        event: 22
        timestamp: "2025-12-25T00:00:02.068Z"
      outputs: {}
  polish:
    completion_status: DONE
    outcome: passed
    completion_timestamp: "2025-12-25T00:00:02.068Z"
    attempt_count: 1
    pacs_score: 60
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: PASS
      timestamp_start: "2025-12-25T00:00:02.068Z"
      timestamp_end: "2025-12-25T00:00:02.068Z"
      verification_status: PASS
      pacs_score: 60
      self_rating:
        F: 85
        C: 60
        L: 90
      completion_timestamp: "2025-12-25T00:00:02.068Z"
      output_event: 25
    state_snapshots:
    - attempt: 1
      event: 24
      timestamp: "2025-12-25T00:00:02.068Z"
    outputs:
      attempt-1: fine
    forks:
      french: fine
  publish:
    completion_status: ESCALATED
    outcome: null
    completion_timestamp: null
    attempt_count: 0
    pacs_score: null
    failures: []
    retry_history: []
    state_snapshots: []
    outputs: {}
workflow_metrics:
  failure_recovery:
    total_stages: 8
    stages_with_retries: 3
    total_retry_attempts: 7
    successful_recoveries: 2
    escalations: 1
    sisyphus_budget_exhaustion: 2
    revisions: 0
    fallbacks: 1
    rollbacks: 1
    degraded_stages: 2
    deferred_tasks: 1
    recovery_rate: "67%"
    retry_success_rate: "29%"
    average_retry_time: "0 seconds"
    average_retry_seconds: 0.0
failure_analysis:
- stage: research
  task: null
  failure_type: logic
  failures: 3
  root_cause: attempt 1 failed
  recovered: true
  approach_success: the fallback cache worked
  lesson: "State what the feedback asked for in the first approach's instructions."
  person_answered: false
- stage: model
  task: null
  failure_type: invalid_input
  failures: 1
  root_cause: attempt 1 failed
  recovered: false
  approach_success: "nothing worked, and it was replaced"
  lesson: "Validate the inputs before the run starts."
  person_answered: false
- stage: outline
  task: null
  failure_type: logic
  failures: 1
  root_cause: name your sources
  recovered: true
  approach_success: a retry of approach A worked
  lesson: "State what the feedback asked for in the first approach's instructions."
  person_answered: false
- stage: write
  task: figures
  failure_type: transient
  failures: 1
  root_cause: attempt 1 failed
  recovered: true
  approach_success: a retry of approach A worked
  lesson: "If this recurs, declare what the work uses, so that outages are waited out."
  person_answered: false
- stage: write
  task: index
  failure_type: logic
  failures: 3
  root_cause: attempt 1 failed
  recovered: false
  approach_success: "nothing worked, and it was deferred"
  lesson: "State what the feedback asked for in the first approach's instructions."
  person_answered: false
