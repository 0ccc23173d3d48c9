"""`uses` in a file."""

import pytest

import fsm
from support.files import written

LLM = fsm.Service("llm", per_minute=600, max_parallel=4, patience=7200)
FULL = "{name: llm, per_minute: 600, max_parallel: 4, patience: 2h}"


def test_a_name_means_the_service_that_is_declared_above_or_below(load):
    first, team = load(f"""
        name: flow
        stages:
          - name: first
            run: cat
            uses: llm
            forks: [{{name: f, run: cat, uses: {{name: llm}}}}]
            reviews: [{{name: r, run: cat, uses: {FULL}}}]
            fallbacks: [{{name: b, run: cat, uses: other}}]
          - name: team
            tasks: [{{name: t, run: cat, uses: llm}}, {{name: u, run: cat, uses: {FULL}}}]
    """).stages
    assert {part.uses for part in (first, *first.forks, *first.reviews, *team.tasks)} == {LLM}
    assert first.fallbacks[0].uses == fsm.Service("other")


@pytest.mark.parametrize(("inner", "outer"), [("llm", FULL), (FULL, "llm")])
def test_a_parent_and_its_child_share_their_services(load, tmp_path, inner, outer):
    written(tmp_path, f"name: c\nstages: [{{name: a, run: cat, uses: {inner}}}]", "child.yaml")
    child, own = load(f"""
        name: flow
        stages: [{{name: a, run: {{workflow: child.yaml}}}}, {{name: b, run: cat, uses: {outer}}}]
    """).stages
    assert child.run.stages[0].uses == own.uses == LLM


@pytest.mark.parametrize(
    ("uses", "message"),
    [
        ("{name: llm, per_minute: 60}", r"'llm' is declared differently in \S*flow.yaml, line 3"),
        ("[a, b]", "must be a single value"),
        ("{per_minute: 3}", "needs 'name'"),
        ("{name: a, per_minute: 0}", "per_minute"),
        ("{name: a, patience: long}", "patience"),
        ("{name: a, per_minut: 3}", "did you mean 'per_minute'"),
    ],
)
def test_mistakes(load, uses, message):
    stages = f"- {{name: a, run: cat, uses: {FULL}}}\n- {{name: b, run: cat, uses: {uses}}}"
    with pytest.raises(fsm.DefinitionError, match=f"line 4: .*{message}"):
        load(f"name: flow\nstages:\n{stages}")
