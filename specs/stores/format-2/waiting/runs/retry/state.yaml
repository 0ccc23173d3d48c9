# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: retry
workflow: shop
status: running
current_step: work
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:00:00.000Z"
event: 5
escalation: null
activity: waiting
wakes_at: "2025-12-25T00:02:05.336Z"
steps:
  work:
    completion_status: PENDING
    outcome: null
    completion_timestamp: null
    attempt_count: 1
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 5
      classification: transient
      root_cause: the carrier is busy
      approach_used: A
      detected_at: execution
      gate_broke: false
      classified_by: declared
      decided_by: progress_kept
      traceback: "  File \"work.py\", line 1\nStageError"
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
      failure_reason: the carrier is busy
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
    escalations: 0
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
  root_cause: the carrier is busy
  recovered: false
  approach_success: nothing has worked yet
  lesson: "If this recurs, declare what the work uses, so that outages are waited out."
  person_answered: false
