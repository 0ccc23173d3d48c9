# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: stage-asks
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
  kind: approval_blocked
  signal: APPROVAL_REQUIRED
  to: user
  reason: "every gate passed, and the output waits for approval"
  rule: approval_after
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
  work:
    completion_status: ESCALATED
    outcome: null
    completion_timestamp: null
    attempt_count: 1
    pacs_score: null
    failures: []
    retry_history:
    - attempt: 1
      approach: A
      status: STOPPED
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: PASS
      pacs_score: null
      calls:
      - "effect reserve(room=Room(hotel='ritz', nights=2))"
      - "effect book(flight='rome')"
      failure_reason: "every gate passed, and the output waits for approval"
      output_event: 6
      output:
      - reserve ritz
      - book rome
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
failure_analysis: []
