# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: crashed
workflow: single
status: running
current_step: draft
started: "2025-12-25T00:00:02.068Z"
updated: "2025-12-25T00:00:02.068Z"
event: 1
escalation: null
activity: hosted
steps:
  draft:
    completion_status: RUNNING
    outcome: null
    completion_timestamp: null
    attempt_count: 1
    pacs_score: null
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: RUNNING
      timestamp_start: "2025-12-25T00:00:02.068Z"
      timestamp_end: null
      verification_status: null
      pacs_score: null
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:02.068Z"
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
failure_analysis: []
