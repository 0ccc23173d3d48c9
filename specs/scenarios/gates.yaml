# The work gives an output, and the gates judge it.

# --- The right stage

- name: A result for another stage aborts the run, past any fallback or answer
  stages:
    design:
      run: [{gives: code, for_stage: build}]
      fallbacks: {template: []}
  rules: {design: [step_mismatch]}
  ends: aborted
  escalation: {kind: unrecoverable, signal: STEP_MISMATCH, to: user}
  results: {design: {state: BLOCKED}}
  then:
    - {answer: retry, refused: aborted}
    - {rollback: {to: design}, refused: aborted}

- name: So does a fork's
  stages:
    write: {run: [hello], forks: {translator: [{gives: hallo, for_stage: publish}]}}
  rules: {write: [step_mismatch]}
  ends: aborted

- name: A result that names its own stage is an ordinary output
  stages:
    design: [{gives: a design, for_stage: design}]
  rules: {design: [passed]}
  ends: done
  outputs: {design: a design}

# --- Checks

- name: Every check runs, and the feedback joins the reasons of those that fail
  stages:
    write:
      run: [draft, {gives: better, given: {feedback: "add a title\nsources"}}]
      verify:
        title: [{fail: add a title}, pass]
        length: [pass, pass]
        sources: [false, true]
  rules: {write: [retry, passed]}
  ends: done

- name: A vague brief is sharpened by the check's reason, and then restructured
  stages:
    write:
      run:
        - draft
        - {gives: draft, given: {tactic: constrain, feedback: name three risks, output: null}}
        - {gives: draft, given: {tactic: restructure}}
      verify:
        risks: [{fail: name three risks, times: 3}]
  rules: {write: [retry, retry, attempts_spent]}
  ends: blocked
  escalation: {kind: logic, signal: ATTEMPTS_EXHAUSTED, to: team_lead}

- name: A near miss is revised within the same attempt
  stages:
    write:
      run:
        - long
        - gives: shorter
          given: {number: 1, revision: 1, approach: A, tactic: revise, output: long, key: new}
        - {gives: empty, given: {number: 1, revision: 2, feedback: ten words over}}
        - {gives: short, given: {number: 2, revision: 0, approach: B}}
      verify:
        length: [{fail: ten words over, marginal: true, times: 2}, {fail: it is empty}, pass]
  rules: {write: [revise, revision_started, revise, revision_started, retry, passed]}
  waits: {}
  ends: done
  results: {write: {attempts: 2}}

- name: The last attempt can still be revised
  stages:
    write:
      max_attempts: 1
      run: [long, short]
      verify:
        length: [{fail: a little long, marginal: true}, pass]
  rules: {write: [revise, passed]}
  ends: done

- name: The first firm failure gives the kind
  stages:
    write:
      run: [draft, {gives: better, given: {number: 2, tactic: reconcile}}]
      verify:
        style: [{fail: a typo, marginal: true}, pass]
        figures: [{fail: the totals disagree, kind: contradiction}, pass]
        title: [{fail: no title}, pass]
  rules: {write: [retry, passed]}
  kinds: {write: [contradiction]}
  ends: done

- name: A check that finds stale data has the work redone after a wait
  stages:
    fetch:
      run: [stale, {gives: fresh, given: {number: 2, approach: A}}]
      verify:
        fresh: [{fail: the mirror is behind, kind: transient}, pass]
  rules: {fetch: [retry_after_wait, passed]}
  waits: {fetch: [2]}
  ends: done

- name: A verdict that no retry can mend escalates, a protected kind before others
  policy: {expert_review_after: 1, verify_budget: 1}
  stages:
    write:
      run: [draft]
      rollback: {failures_above: 0}
      verify:
        title: [{fail: no title}]
        data: [{fail: the survey is missing, kind: invalid_input}]
        licence: [{fail: the photo is not ours, kind: permission}]
  rules: {write: [verdict_hopeless]}
  ends: escalated
  escalation: {kind: permission, signal: PERMISSION_REQUIRED, to: user}

- name: The tenth failed verification blocks, counted across attempts
  stages:
    write:
      run: [{gives: draft, times: 10}]
      verify:
        length: [{fail: no text}, {fail: a little long, marginal: true, times: 9}]
  rules:
    write: [retry, revise, revise, revise, revisions_spent, revise, revise, revise, revise, verify_budget_spent]
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED, to: team_lead}

- name: In ulw mode it is the fifteenth
  policy: {mode: ulw}
  stages:
    write:
      run: [{gives: draft, times: 15}]
      verify:
        length: [{fail: a little long, marginal: true, times: 15}]
  rules:
    write:
      [revise, revise, revise, revisions_spent, revise, revise, revise, revisions_spent,
       revise, revise, revise, revise, revise, revise, verify_budget_spent]
  ends: blocked

- name: Repeated failures call in an expert, whose corrections go into the next attempt
  policy: {expert_review_after: 2, verify_budget: 2}
  stages:
    write:
      run:
        - {gives: draft, times: 2}
        - {gives: right, given: {tactic: guided, feedback: "the sums are off\nuse net prices"}}
      verify:
        sums: [{fail: the sums are off, times: 2}, pass]
      fallbacks: {template: []}
  rules: {write: [retry, expert_review]}
  ends: escalated
  escalation: {signal: REVIEW_REQUIRED, to: user}
  then:
    - answer: {choice: retry, note: use net prices}
      rules: {write: [retried, passed]}
      ends: done

# --- The self-rating

- name: The lowest dimension is the score, GREEN from 70 and YELLOW from 50
  stages:
    seventy: {run: [text], rate: [[100, 70, 100]]}
    sixty-nine: {run: [text], rate: [[100, 100, 69]]}
    fifty: {run: [text], rate: [[50, 100, 100]]}
  rules: {seventy: [green, passed], sixty-nine: [yellow, passed], fifty: [yellow, passed]}
  ends: done
  results: {seventy: {score: 70}, sixty-nine: {score: 69}, fifty: {score: 50, outcome: passed}}

- name: Weak reasoning is RED, and is redone under scrutiny
  stages:
    argue:
      run:
        - a leap
        - {gives: steps, given: {approach: B, tactic: scrutinize, feedback: {has: dimension is L}}}
      rate: [[90, 85, 49], [90, 85, 80]]
      reviews:
        reviewer: [{pass: true, given: {output: steps}}]
  rules: {argue: [retry, green, passed]}
  kinds: {argue: [low_confidence]}
  ends: done

- name: A second RED asks the team lead for guidance
  stages:
    argue:
      run: [a leap, {gives: another, given: {feedback: {has: dimension is C}}}]
      rate: [[90, 30, 30], [40, 90, 90]]
  rules: {argue: [retry, past_limit]}
  ends: escalated
  escalation: {kind: low_confidence, signal: GUIDANCE_REQUIRED, to: team_lead}

- name: Under revise_yellow the round's first YELLOW gets more detail, and the second passes
  policy: {revise_yellow: true}
  stages:
    argue:
      run: [thin, {gives: fuller, given: {number: 1, revision: 1, tactic: add_detail, output: thin}}]
      verify:
        sane: [pass, pass]
      rate: [[90, 60, 90], [90, 65, 90]]
  rules: {argue: [yellow_revised, yellow, passed]}
  ends: done

# --- Forks and reviews

- name: Each fork sees the earlier ones, and the reviews see them all
  stages:
    write:
      run: [hello, good day]
      forks:
        german: [hallo, {gives: guten Tag, given: {forks: {}}}]
        french: [{gives: salut, given: {forks: {german: hallo}}}, bonjour]
      reviews:
        tone:
          - {fail: too casual, given: {output: hello, forks: {german: hallo, french: salut}}}
          - pass
        facts: [pass, pass]
  rules: {write: [retry, passed]}
  ends: done
  outputs: {write: good day}
  results: {write: {forks: {german: guten Tag, french: bonjour}}}

- name: A review's score below 50 is a firm rejection, whatever its verdict
  stages:
    write:
      run: [one, {gives: two, given: {number: 2}}, {gives: three, given: {number: 3}}]
      rate: [{rating: [90, 90, 90], times: 3}]
      reviews:
        editor: [{pass: true, score: 49}, {fail: dull, marginal: true, score: 20}, {pass: true, score: 50}]
        facts: [{pass: true, score: 95, times: 3}]
  rules: {write: [retry, retry, passed]}
  ends: done
  results: {write: {score: 50}}

- name: Two firm rejections of one output call for a design review at once
  stages:
    write:
      run: [draft]
      reviews:
        editor: [{fail: cut the appendix}]
        facts: [{fail: the appendix needs more}]
  rules: {write: [reviews_contradict]}
  ends: escalated
  escalation: {kind: contradiction, signal: DESIGN_REVIEW_REQUIRED, to: team_lead}

- name: Marginal rejections are revised, and one firm among them costs an attempt
  stages:
    write:
      run:
        - one
        - {gives: two, given: {number: 1, tactic: revise, feedback: "a typo\na dead link"}}
        - {gives: three, given: {number: 2, tactic: constrain}}
      reviews:
        editor: [{fail: a typo, marginal: true, times: 2}, pass]
        facts: [{fail: a dead link, marginal: true}, {fail: no source}, pass]
  rules: {write: [revise, retry, passed]}
  ends: done

- name: A review's hopeless verdict speaks before the budget and the contradiction
  policy: {review_budget: 1}
  stages:
    write:
      run: [draft]
      reviews:
        editor: [{fail: dull}]
        facts: [{fail: the archive is closed for good, kind: unrecoverable}]
  rules: {write: [verdict_hopeless]}
  ends: escalated
  escalation: {kind: unrecoverable, signal: DECISION_REQUIRED}

- name: Checks and reviews have separate budgets, and a round of reviews counts once
  policy: {verify_budget: 2, review_budget: 2}
  stages:
    write:
      run: [one, two, three]
      verify:
        length: [{fail: a little long, marginal: true}, pass, pass]
      reviews:
        editor: [{fail: a typo, marginal: true}, {fail: dull}]
        facts: [{fail: a dead link, marginal: true}, {fail: no source}]
  rules: {write: [revise, revise, review_budget_spent]}
  ends: blocked
  escalation: {signal: BUDGET_EXHAUSTED, to: team_lead}

- name: The tenth rejected round of reviews blocks
  stages:
    write:
      run: [{gives: draft, times: 10}]
      reviews:
        editor: [{fail: a typo, marginal: true, times: 10}]
  rules:
    write:
      [revise, revise, revise, revisions_spent, revise, revise, revise, revisions_spent, revise, review_budget_spent]
  ends: blocked

- name: After two firm rejections a second opinion takes over, and the stage is degraded
  stages:
    write:
      run: [{gives: draft, times: 5}]
      reviews:
        facts:
          run: [{fail: no source}, {fail: a dead link, marginal: true}, {fail: no source}]
          second_opinion: [{fail: a typo, marginal: true}, pass]
  rules: {write: [retry, revise, retry, revise, degraded]}
  ends: done
  results: {write: {outcome: degraded}}

- name: A new round goes back to the first reviewer
  stages:
    write:
      run: [{gives: draft, times: 4}]
      reviews:
        facts:
          run: [{fail: no source, times: 2}, pass]
          second_opinion: [{fail: no source}]
  rules: {write: [retry, retry, attempts_spent]}
  ends: blocked
  then:
    - answer: retry
      rules: {write: [retried, passed]}
      ends: done

- name: An answer that does not fit returns is a failed check, ahead of the others
  stages:
    extract:
      returns: {type: object, properties: {total: {type: number}}, required: [total]}
      approaches: {plain: Just read it., careful: Read each line twice.}
      run:
        - {gives: '{"total": "twelve"}', given: {previous: null}}
        - gives: "Here it is:\n```json\n{\"total\": 12}\n```"
          given: {approach: careful, previous: '{"total": "twelve"}', feedback: {has: $.total}}
      verify: {positive: [{pass: true, given: {output: {total: 12}}}]}
  rules: {extract: [output_invalid, retry, passed]}
  kinds: {extract: [logic]}
  ends: done
  outputs: {extract: {total: 12}}

- name: A fallback is held to returns too
  stages:
    extract:
      returns: {type: array}
      max_attempts: 1
      run: ["[1, 2"]
      fallbacks: {guess: [no list], empty: ["[]"]}
  rules:
    extract: [output_invalid, attempts_spent, fall_back, output_invalid, fallback_blocked, fall_back, degraded]
  ends: done
  outputs: {extract: []}

- name: Checks with one reason give it once
  stages:
    write:
      run: [a draft, {gives: a longer draft, given: {feedback: too short, previous: a draft}}]
      verify: {one: [{fail: too short}, pass], two: [{fail: too short}, pass]}
  rules: {write: [retry, passed]}
  ends: done
