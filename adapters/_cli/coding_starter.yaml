# Plan, implement, test, review, approve. The task is an input: --input task="What to change"
name: ticket
# Each run works in a Git worktree of its own, from your last commit, on the branch fsm/RUN_ID.
# It has the packages of your .venv and node_modules, and no other ignored file.
workspace:
  # More of those that the tests need, such as .env. The agent can read them.
  copy: []
  # A command that runs in a new worktree, and again before the tests.
  setup: |
    @SETUP@

stages:
  - name: plan
    timeout: 15m
    # An outage or a usage limit of this service is waited out, for up to a day.
    uses: @AGENT@
    run:
      agent: @AGENT@
      # It may run commands, such as the tests, without asking.
      args: @RUNNING@
      prompt: |
        Write a short plan for the task in the inputs. If there is none, the task is to make the
        failing tests pass. Read what you need, and change no file.
    verify: must_not_change

  - name: implement
    timeout: 45m
    uses: @AGENT@
    run:
      agent: @AGENT@
      # It may edit files and run commands without asking. A worktree is no sandbox.
      args: @ARGS@
      prompt: |
        Carry out the plan. You may add tests, but do not change or delete one. Do not commit.
        End with a summary of what you changed.
    # After a failed check, the next approach starts from clean files.
    approaches:
      direct: Make the smallest change that does it.
      careful: Find the cause first, and test your idea before you edit.
      rethink: The plan may be wrong. Leave it where the feedback points elsewhere.
    verify:
      - must_change
      # Take this out for a task that has to change a test.
      - must_keep: @TEST_FILES@
      # No changed file has a syntax error, even one that no test imports.
      - |
        @SYNTAX@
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
            Does the diff do the task, with no unrelated change and no weakened test?
            The tests have passed. Change no file.
    approval: after
