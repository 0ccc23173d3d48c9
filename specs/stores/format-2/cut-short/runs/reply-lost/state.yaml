# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: reply-lost
workflow: shop
status: escalated
current_step: work
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:00:00.000Z"
event: 6
escalation:
  id: e6
  stage: work
  task: null
  kind: transient
  signal: OUTCOME_UNKNOWN
  to: user
  reason: "text(to='bo') may or may not have happened: TimeoutError: the reply was lost"
  rule: effect_unknown
  choices:
  - retry
  - accept
  - skip
  - abort
  evidence: null
  item: null
  items: []
  within: null
  request: "a look at that call. If it did not happen, retry. If it did, retry with its result as the output"
steps:
  work:
    completion_status: ESCALATED
    outcome: null
    completion_timestamp: null
    attempt_count: 1
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 6
      classification: transient
      root_cause: "TimeoutError: the reply was lost"
      approach_used: A
      detected_at: execution
      gate_broke: false
      classified_by: timeout
      decided_by: effect_unknown
      traceback: "  File \"work.py\", line 1\nTimeoutError"
    retry_history:
    - attempt: 1
      approach: A
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: null
      pacs_score: null
      calls:
      - step ask
      - "effect email(to='ann')"
      failure_reason: "TimeoutError: the reply was lost"
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs: {}
workflow_metrics:
  failure_recovery:
    total_stages: 1
    stages_with_retries: 0
    total_retry_attempts: 0
    successful_recoveries: 0
    escalations: 1
    sisyphus_budget_exhaustion: 0
    revisions: 0
    fallbacks: 0
    rollbacks: 0
    degraded_stages: 0
    deferred_tasks: 0
    recovery_rate: null
    retry_success_rate: null
    average_retry_time: null
    average_retry_seconds: null
failure_analysis:
- stage: work
  task: null
  failure_type: transient
  failures: 1
  root_cause: "TimeoutError: the reply was lost"
  recovered: false
  approach_success: nothing has worked yet
  lesson: "If this recurs, allow a longer timeout."
  person_answered: false
