# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: outage
workflow: shop
status: running
current_step: work
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:01:04.704Z"
event: 18
escalation: null
activity: waiting
wakes_at: "2025-12-25T00:01:37.056Z"
steps:
  work:
    completion_status: PENDING
    outcome: null
    completion_timestamp: null
    attempt_count: 3
    pacs_score: null
    failures:
    - attempt: 3
      revision: 0
      timestamp: "2025-12-25T00:00:12.781Z"
      event: 10
      classification: transient
      root_cause: "RuntimeError: HTTP 503 Service Unavailable"
      approach_used: A
      detected_at: execution
      gate_broke: false
      classified_by: http-busy
      decided_by: service_awaited
      service: carrier
      tries: 8
      traceback: "  File \"work.py\", line 1\nRuntimeError"
    retry_history:
    - attempt: 1
      approach: A
      status: GIVEN_BACK
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:02.109Z"
      verification_status: null
      pacs_score: null
      calls:
      - "effect email(to='ann')"
      failure_reason: "RuntimeError: HTTP 503 Service Unavailable"
    - attempt: 2
      approach: A
      status: GIVEN_BACK
      timestamp_start: "2025-12-25T00:00:04.218Z"
      timestamp_end: "2025-12-25T00:00:04.218Z"
      verification_status: null
      pacs_score: null
      tactic: extend_timeout
      failure_reason: "RuntimeError: HTTP 503 Service Unavailable"
    - attempt: 3
      approach: A
      status: WAITING
      timestamp_start: "2025-12-25T00:00:12.781Z"
      timestamp_end: null
      verification_status: null
      pacs_score: null
      tactic: alternative_invocation
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 2
      event: 7
      timestamp: "2025-12-25T00:00:04.218Z"
    - attempt: 3
      event: 9
      timestamp: "2025-12-25T00:00:12.781Z"
    outputs: {}
    uses: carrier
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
  root_cause: "RuntimeError: HTTP 503 Service Unavailable"
  recovered: false
  approach_success: it waits for carrier
  lesson: "The service held the work up. Give it a fallback, if waiting is too slow."
  person_answered: false
