# Whole stories. Read these first.

- name: A stage with no gates passes through every state
  stages:
    write: [a report]
  rules: {write: [attempt_started, output_received, no_checks, no_rater, passed]}
  ends: done
  outputs: {write: a report}

- name: Research leaves out its assumptions, and recovers on the second approach
  inputs: {topic: tides}
  stages:
    research:
      run:
        - gives: findings
          given: {number: 1, approach: A, tactic: null, feedback: "", inputs: {topic: tides}}
        - gives: findings and assumptions
          given: {number: 2, approach: B, tactic: constrain, feedback: state the assumptions}
      verify:
        assumptions: [{fail: state the assumptions}, pass]
      rate: [[84, 78, 90]]
      forks:
        translator: [{gives: Befunde und Annahmen, given: {output: findings and assumptions}}]
      reviews:
        reviewer: [{pass: true, score: 82, given: {forks: {translator: Befunde und Annahmen}}}]
    planning: [{gives: a plan, given: {outputs: {research: findings and assumptions}}}]
  rules:
    research:
      [attempt_started, output_received, checks_started, retry,
       attempt_started, output_received, checks_started, checks_passed, rater_started, green,
       calibration_started, fork_received, calibration_started, review_received, passed]
    planning: [passed]
  kinds: {research: [logic]}
  ends: done
  results:
    research: {outcome: passed, attempts: 2, score: 82, forks: {translator: Befunde und Annahmen}}

- name: One of four teammates needs a second attempt, and the lead passes the whole
  stages:
    planning:
      tasks:
        literature: {assignees: [reader], run: [sources], rate: [[85, 92, 90]]}
        analysis:
          assignees: [analyst]
          run:
            - opinions
            - gives: case studies
              given: {number: 2, approach: B, assignee: analyst, feedback: back it with numbers}
          verify:
            evidence: [{fail: back it with numbers}, pass]
          rate: [[90, 80, 88]]
        synthesis:
          needs: [literature, analysis]
          run: [{gives: a plan, given: {needs: {literature: sources, analysis: case studies}}}]
          rate: [[95, 91, 78]]
        proofreading: {needs: [synthesis], run: [no remarks]}
      reviews:
        lead: [pass]
  rules:
    planning: [team_formed, team_disbanded, team_rated, passed]
    planning/literature: [passed]
    planning/analysis: [retry, passed]
    planning/synthesis: [passed]
    planning/proofreading: [passed]
  ends: done
  outputs:
    planning: {literature: sources, analysis: case studies, synthesis: a plan, proofreading: no remarks}
  results:
    planning: {outcome: passed, attempts: 1, score: 78}
    planning/analysis: {attempts: 2}

- name: A pipeline stops at a locked door, and goes on from there once it is open
  stages:
    fetch: [{error: "ConnectionResetError: [Errno 104] Connection reset by peer"}, rows]
    clean: [clean rows]
    upload: [{error: "403 Client Error: Forbidden for url: https://example.com/upload"}, stored]
  rules: {fetch: [retry_after_wait, wait_over, passed], clean: [passed], upload: [past_limit]}
  ends: escalated
  escalation: {stage: upload, kind: permission, signal: PERMISSION_REQUIRED, to: user}
  then:
    - answer: retry
      rules: {upload: [retried, passed]}
      ends: done
      outputs: {fetch: rows, clean: clean rows, upload: stored}
