# A starter workflow. Both stages fail once on purpose, to show two kinds of recovery.
# Put your own commands in their place, or Python functions: run: {call: "module:function"}
name: tides
policy:
  max_attempts: 3
  wait: 1s

stages:
  # The 503 is classified as transient, so the same approach is tried again after a wait.
  # `uses` names the service that it depends on: an outage is then waited out, for up to a day.
  - name: fetch
    uses: tide-api
    timeout: 30s
    run: |
      if [ "$FSM_ATTEMPT" = 1 ]; then
        echo "HTTP 503 Service Unavailable" >&2
        exit 1
      fi
      echo "High tide is at 06:12."

  # The first draft fails its check, so the next approach is tried, with the check's complaint
  # in $FSM_FEEDBACK. The previous stage's output comes on stdin.
  - name: write
    approaches: [brief, sourced]
    run: |
      echo "# Summary"
      cat
      if [ "$FSM_APPROACH" = sourced ]; then
        echo "# Sources"
        echo "The harbour's tide table."
      fi
    verify:
      - sections: [Summary, Sources]
