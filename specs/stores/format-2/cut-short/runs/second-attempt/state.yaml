# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: second-attempt
workflow: shop
status: running
current_step: work
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:00:00.000Z"
event: 7
escalation: null
steps:
  work:
    completion_status: RUNNING
    outcome: null
    completion_timestamp: null
    attempt_count: 2
    pacs_score: null
    failures:
    - attempt: 1
      revision: 0
      timestamp: "2025-12-25T00:00:00.000Z"
      event: 7
      classification: logic
      root_cause: "<lambda>"
      approach_used: A
      detected_at: L1 verification
      gate_broke: false
      classified_by: check_rejected
      decided_by: retry
    retry_history:
    - attempt: 1
      approach: A
      status: FAIL
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: "2025-12-25T00:00:00.000Z"
      verification_status: FAIL
      pacs_score: null
      calls:
      - "effect email(to='ann')"
      - "effect refund(order=7, why='wording 1')"
      failure_reason: "<lambda>"
      output_event: 6
      output:
      - email ann
      - refund 7
    - attempt: 2
      approach: B
      status: RUNNING
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: null
      verification_status: null
      pacs_score: null
      tactic: constrain
      feedback: "<lambda>"
    state_snapshots:
    - attempt: 1
      event: 1
      timestamp: "2025-12-25T00:00:00.000Z"
    - attempt: 2
      event: 7
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs: {}
workflow_metrics:
  failure_recovery:
    total_stages: 1
    stages_with_retries: 1
    total_retry_attempts: 1
    successful_recoveries: 0
    escalations: 0
    sisyphus_budget_exhaustion: 0
    revisions: 0
    fallbacks: 0
    rollbacks: 0
    degraded_stages: 0
    deferred_tasks: 0
    recovery_rate: "0%"
    retry_success_rate: "0%"
    average_retry_time: null
    average_retry_seconds: null
failure_analysis:
- stage: work
  task: null
  failure_type: logic
  failures: 1
  root_cause: "<lambda>"
  recovered: false
  approach_success: nothing has worked yet
  lesson: "State what the feedback asked for in the first approach's instructions."
  person_answered: false
