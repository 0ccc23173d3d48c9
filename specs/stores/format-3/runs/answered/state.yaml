# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: answered
workflow: single
status: aborted
current_step: draft
started: "2025-12-25T00:00:02.068Z"
updated: "2025-12-25T00:00:02.068Z"
event: 10
escalation:
  id: e9
  stage: draft
  task: null
  kind: logic
  signal: ATTEMPTS_EXHAUSTED
  to: team_lead
  reason: attempt 4 failed
  rule: attempts_spent
  choices: []
  evidence: null
  item: null
  items: []
  within: null
  request: "nothing: the run is aborted"
steps:
  draft:
    completion_status: BLOCKED
    outcome: null
    completion_timestamp: null
    attempt_count: 4
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:02.068Z"
      event: 2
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
      event: 3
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
      event: 4
      classification: logic
      root_cause: attempt 3 failed
      approach_used: C
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: attempts_spent
      traceback: "  File \"work.py\", line 1, in work\nStageError"
    - attempt: 4
      revision: 0
      timestamp: "2025-12-25T00:00:02.068Z"
      event: 9
      classification: logic
      root_cause: attempt 4 failed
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
    - attempt: 4
      approach: C
      status: FAIL
      timestamp_start: "2025-12-25T00:00:02.068Z"
      timestamp_end: "2025-12-25T00:00:02.068Z"
      verification_status: null
      pacs_score: null
      round: 2
      tactic: enhance
      feedback: once more
      failure_reason: attempt 4 failed
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:02.068Z"
    - attempt: 2
      event: 2
      timestamp: "2025-12-25T00:00:02.068Z"
    - attempt: 3
      event: 3
      timestamp: "2025-12-25T00:00:02.068Z"
    - attempt: 4
      event: 8
      timestamp: "2025-12-25T00:00:02.068Z"
    outputs: {}
workflow_metrics:
  failure_recovery:
    total_stages: 1
    stages_with_retries: 1
    total_retry_attempts: 3
    successful_recoveries: 0
    escalations: 2
    sisyphus_budget_exhaustion: 2
    revisions: 0
    fallbacks: 0
    rollbacks: 1
    degraded_stages: 0
    deferred_tasks: 0
    recovery_rate: "0%"
    retry_success_rate: "0%"
    average_retry_time: "0 seconds"
    average_retry_seconds: 0.0
failure_analysis:
- stage: draft
  task: null
  failure_type: logic
  failures: 4
  root_cause: attempt 1 failed
  recovered: false
  approach_success: nothing has worked yet
  lesson: "State what the feedback asked for in the first approach's instructions."
  person_answered: true
