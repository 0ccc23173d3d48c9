# Made from log.jsonl, and never read back: an edit here changes nothing.
run_id: items-at-once
workflow: shop
status: running
current_step: work
started: "2025-12-25T00:00:00.000Z"
updated: "2025-12-25T00:00:00.000Z"
event: 11
escalation: null
steps:
  work:
    item_counts:
      total: 3
      done: 0
      failed: 0
      waiting: 0
      remaining: 3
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
      timestamp_start: "2025-12-25T00:00:00.000Z"
      timestamp_end: null
      verification_status: null
      pacs_score: null
    state_snapshots:
    - attempt: 1
      event: 2
      timestamp: "2025-12-25T00:00:00.000Z"
    outputs: {}
    items:
      "0":
        item: 1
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
          timestamp_start: "2025-12-25T00:00:00.000Z"
          timestamp_end: null
          verification_status: null
          pacs_score: null
          calls:
          - "effect email(to='buyer 1')"
        state_snapshots:
        - attempt: 1
          event: 2
          timestamp: "2025-12-25T00:00:00.000Z"
        outputs: {}
      "1":
        item: 2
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
          timestamp_start: "2025-12-25T00:00:00.000Z"
          timestamp_end: null
          verification_status: null
          pacs_score: null
          calls:
          - "effect email(to='buyer 2')"
        state_snapshots:
        - attempt: 1
          event: 2
          timestamp: "2025-12-25T00:00:00.000Z"
        outputs: {}
      "2":
        item: 3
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
          timestamp_start: "2025-12-25T00:00:00.000Z"
          timestamp_end: null
          verification_status: null
          pacs_score: null
          calls:
          - "effect email(to='buyer 3')"
        state_snapshots:
        - attempt: 1
          event: 2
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
failure_analysis: []
