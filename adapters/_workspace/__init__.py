"""`workspace: git`: a worktree and a branch for each run, and for each of its tasks and items.

`wrapping` puts each handler between two `checkpoints`: before it, its tree is made to match the
log, and after it, what it did is committed. Each attempt's changes are a layer. A tree's `record`,
kept in the repository, lists the layers, and `standing` says from the log which of them count.

`merging` brings a tree's work into the branch round it, when the machine hands that out. For the
run's own tree that is a branch of the user's, which `landing` moves.

`trees` opens a run's trees, `opening` names a new one, `worktree` keeps its folder usable, and
`git` runs the program.

`preparing` and `gates` see to it that gates judge the commit. `installs` gives a worktree the
checkout's packages, `own_code` has Python import the worktree's code, `ignored` hides files from
its tests, and `starting_tests` says whether those could start.

`note` is how the log points to the workspace. `changes` and `outlook` show its work, `at_rest`
serves answers and the run's end, and `pruning` removes it.

Nothing is imported here, so that `fsm status` pays only for `note`.
"""
