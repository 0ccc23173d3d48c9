# Guards your sessions of Claude Code and Codex. Each prompt starts a run, if none is open.
# The agent does the stages that have no `run`, and may stop once their checks pass.
name: session

stages:
  - name: work
    instructions: Do what the prompt asks. Do not weaken or delete a test.
    # Each failure of the tests takes the next approach. After the third, you are asked.
    approaches:
      direct: Make the smallest change that does it.
      careful: Find the cause first, and test your idea before you edit.
      rethink: Your idea of the fault may be wrong. Read the failure afresh, and go another way.
    verify:
      # Your test command. A turn that changed no file, such as an answer to a question, passes.
      - tests: |
          test -n "$FSM_UNCHANGED" && exit 0;
          @TESTS@
