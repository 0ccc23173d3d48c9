# Plan, implement, test, review, approve. The task is an input: --input task="What to change"
# Each run works in a Git worktree of its own, from your last commit, on the branch fsm/RUN_ID.
name: ticket
workspace: git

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

  - name: implement
    timeout: 45m
    uses: @AGENT@
    run:
      agent: @AGENT@
      # It may edit files and run commands without asking. A worktree is no sandbox.
      args: @ARGS@
      prompt: |
        Carry out the plan. Do not weaken or delete a test, and do not commit.
        End with a summary of what you changed.
    # After a failure of the tests, the next approach starts from clean files.
    approaches:
      direct: Make the smallest change that does it.
      careful: Find the cause first, and test your idea before you edit.
      rethink: The plan may be wrong. Leave it where the feedback points elsewhere.
    verify:
      # Your test command. The worktree lacks ignored files, such as .venv and node_modules.
      - tests: |
          @TESTS@
    # The reviewer is given this.
    forks:
      - name: diff
        run: git diff --no-ext-diff --no-color "$FSM_BASE"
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
