"""`workspace: git`: a worktree and a branch for each run.

The machine knows nothing of this. `wrapping` puts each handler between two `checkpoints`: before
it, the worktree is made to match the log, and after it, what it did is committed. A stage can
finish with no handler at work (by `approve`, say), so its work is on the branch before it finishes,
and is taken off again if it does not stand.

Each attempt's changes are a layer. The `record`, kept in the repository, lists the layers, and
`standing` says from the log which of them count. `opening` names a new workspace, `worktree` keeps
its folder usable, and `git` runs the program. `note` is how the log points to the workspace;
`changes` shows its work, `at_rest` serves answers and the run's end, and `pruning` removes it.

Nothing is imported here, so that `fsm status` pays only for `note`.
"""
