# From a tool library's customer requests to working SQL. See README.md beside this file.
name: product-team
stages:
  - name: analyst
    run: {call: "roles:analyse"}
    approaches: [quote, count]
    verify:
      - sections: [Problem, Evidence, Requirements]
      - no_vague_terms
      - cites_evidence: 2

  - name: pm
    run: {call: "roles:write_stories"}
    verify:
      - user_stories
      - acceptance_criteria
      - priorities
      - covers_requirements: {stage: analyst, marginal: true}

  - name: architect
    run: {call: "roles:design"}
    verify:
      - sections: [Storage, Hosting, Tables]
    fallbacks:
      - {name: standard-stack, run: {call: "roles:standard_stack"}, impact: medium}

  - name: developer
    tasks:
      - name: schema
        run: {call: "roles:write_schema"}
      - name: queries
        run: {call: "roles:write_queries"}
        needs: [schema]
        verify:
          - call: "roles:queries_run"
      - name: manual
        run: {call: "roles:write_manual"}
        critical: false
        verify:
          - min_length: {length: 20, words: true}
    verify:
      - covers_requirements: analyst

  - name: stories
    each: {call: "roles:list_stories"}
    run: {workflow: story.yaml}
