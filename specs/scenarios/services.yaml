- name: Work outlasts an outage, and gets back what its start had spent
  stages:
    write:
      uses: {name: outage}
      run:
        - {error: HTTP 503 Service Unavailable, times: 4}
        - {gives: a draft, given: {key: same, feedback: ""}}
        - a titled draft
      verify:
        title: [{fail: add a title}, pass]
  rules:
    write: [retry_after_wait, retry_after_wait, service_awaited, service_awaited, retry, passed]
  ends: done

- name: A review outlasts an outage, and the work is kept
  stages:
    write:
      run: [a draft]
      reviews:
        critic:
          uses: {name: reviewer}
          run: [{error: HTTP 503 Service Unavailable, times: 3}, pass]
  rules: {write: [gate_retry_after_wait, gate_retry_after_wait, gate_awaits_service, passed]}
  ends: done

- name: Past its patience a service needs a person
  stages:
    write:
      uses: {name: gone, patience: 0}
      max_attempts: 1
      run: [{error: HTTP 503 Service Unavailable}, a draft]
  rules: {write: [out_of_patience]}
  ends: escalated
  escalation: {signal: RESOURCE_REQUIRED, to: user, reason: {has: "'gone' has been down since"}}
  then:
    - answer: retry
      rules: {write: [retried, passed]}
      ends: done

- name: While nobody else has found the service down, a fallback is taken after the usual tries
  stages:
    write:
      uses: {name: optional}
      run: [{error: HTTP 503 Service Unavailable, times: 3}]
      fallbacks:
        template: [a form letter]
  rules: {write: [retry_after_wait, retry_after_wait, attempts_spent, fall_back, degraded]}
  ends: done

- name: Once the service is known to be down, a fallback is taken at once
  stages:
    outline:
      uses: {name: known}
      max_attempts: 1
      run: [{error: HTTP 503 Service Unavailable}]
      fallbacks:
        template: [the usual headings]
    write:
      uses: {name: known}
      max_attempts: 1
      run: [{error: HTTP 503 Service Unavailable}]
      fallbacks:
        template: [a form letter]
  rules:
    outline: [attempts_spent, fall_back, degraded]
    write: [service_bypassed, fall_back, degraded]
  ends: done
