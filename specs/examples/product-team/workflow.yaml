# From an idea to tested code, by four coding agents. See README.md beside this file.
name: product-team
workspace: git

x-writer: &writer
  agent: claude
  args: [--permission-mode, acceptEdits, --allowedTools, Bash]

stages:
  - name: analyst
    instructions: |
      Write a project brief for the idea in the inputs, with the sections Problem, Solution,
      Market and Requirements. Cite figures or sources. Number the requirements FR1, FR2 and so on.
    run: {<<: *writer, prompt: You are the analyst.}
    output: docs/brief.md
    verify:
      - sections: [Problem, Solution, Market, Requirements]
      - no_vague_terms
      - cites_evidence: 2
      - min_score:
          run: {agent: claude, prompt: "From 0 to 1, how well does the solution fit the problem?"}
          threshold: 0.8
    fallbacks:
      - name: simple-template
        run: {<<: *writer, prompt: You are the analyst. Keep each section to five lines.}
        output: docs/brief.md
        impact: medium

  - name: pm
    instructions: |
      Turn the brief into user stories: "As a ..., I want ..., so that ...". Give each story
      testable acceptance criteria, a priority, and the ids of the requirements that it meets.
    run: {<<: *writer, prompt: You are the product manager.}
    output: docs/prd.md
    max_attempts: 4
    verify:
      - user_stories
      - acceptance_criteria
      - priorities
      - covers_requirements: {stage: analyst, marginal: true}
    fallbacks:
      - name: basic-requirements
        run: {<<: *writer, prompt: You are the analyst. Write one plain story for each requirement.}
        output: docs/prd.md
        impact: high

  - name: architect
    instructions: |
      Design the system for these stories, with the sections Stack, Components and Data.
      Say which component meets each requirement, by its id.
    run: {<<: *writer, prompt: You are the architect.}
    output: docs/architecture.md
    verify:
      - sections: [Stack, Components, Data]
      - covers_requirements: {stage: analyst, marginal: true}
    # The architect is asked in its own session. A low rating sends the stories back.
    rate: {agent: claude, prompt: Rate your design honestly.}
    rollback: {to: previous, score_below: 60}
    fallbacks:
      - name: standard-stack
        run: {<<: *writer, prompt: You are the architect. Use only what the project already has.}
        output: docs/architecture.md
        impact: medium

  - name: developer
    instructions: Build the stories as they are designed, with a test for each criterion.
    run: {<<: *writer, prompt: You are the developer. Do not commit.}
    verify:
      - must_change
      - tests: make test  # your test command
