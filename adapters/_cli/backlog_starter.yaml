# Coding agents work through the stories at the end of this file, several at a time.
name: backlog
# Each story works in a Git worktree of its own, which starts with the stories that it needs.
# It has the packages of your .venv and node_modules, and no other ignored file.
workspace:
  # More of those that the tests need, such as .env. The agent can read them.
  copy: []
  # A command that runs in a new worktree, and again before the tests.
  setup: |
    @SETUP@
# Stories that pass are merged and tested together, and then this branch gets them. Nobody is
# asked, and nothing is pushed. Without this line they stay on the branch fsm/RUN_ID.
land: @BRANCH@
# To limit what all the stories may cost together, in US dollars, add max_cost.
policy: {max_parallel: 3}

# What is done for each story.
x-story: &story
  name: story
  stages:
    - name: implement
      timeout: 45m
      # An outage or a usage limit of this service is waited out, for up to a day.
      uses: @AGENT@
      run:
        agent: @AGENT@
        # It may edit files and run commands without asking. A worktree is no sandbox.
        args: @ARGS@
        prompt: |
          Carry out the story below, and add tests for it. Do not change or delete a test.
          Do not commit. End with a summary of what you changed.
      # After a failed check, the next approach starts from clean files.
      approaches:
        direct: Make the smallest change that does it.
        careful: Find the cause first, and test your idea before you edit.
        rethink: Take another way than the earlier tries, going by the feedback.
      verify:
        - must_change
        # Take this out if a story has to change a test.
        - must_keep: @TEST_FILES@
        # No changed file has a syntax error, even one that no test imports.
        - |
          @SYNTAX@
        # Every story must pass all of them, so start from a commit that does.
        - tests: |
            @TESTS@
      # The reviewer is given the diff.
      reviews:
        - name: review
          uses: @AGENT@
          run:
            agent: @AGENT@
            args: @RUNNING@
            prompt: |
              Does the diff do the story, with no unrelated change and no weakened test?
              The tests have passed. Change no file.

stages:
  - name: stories
    tasks:
      - name: first
        run: *story
        instructions: Say here what is to change, and how to tell that it works.
      - name: second
        run: *story
        instructions: This story starts when the first is in.
        needs: first
      - name: third
        run: *story
        instructions: If this one cannot be done, the others land without it.
        critical: false
