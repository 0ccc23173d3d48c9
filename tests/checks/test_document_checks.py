import asyncio
import inspect
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings, strategies as st

from fsm import Attempt, DefinitionError, StageError, checks

ARGUMENTS = {
    "sections": {"names": ["Summary"]},
    "min_length": {"length": 5},
    "covers_requirements": {"stage": "brief"},
    "json_schema": {"schema": {"type": "object", "required": ["a"]}},
    "min_score": {"scorer": lambda attempt: 0, "threshold": 1},
}


def build(name, **options):
    return getattr(checks, name)(**ARGUMENTS.get(name, {}), **options)


def reason(check, output, **fields):
    verdict = check(Attempt(output=output, **fields))
    assert verdict.passed == (verdict.reason == "")
    return verdict.reason


@pytest.mark.parametrize("name", checks.__all__)
@pytest.mark.parametrize("output", [None, "", " \n", {}, []])
@pytest.mark.parametrize("marginal", [False, True])
def test_nothing_passes_on_an_empty_output(name, output, marginal):
    check = build(name, marginal=marginal)
    verdict = check(Attempt(output=output, outputs={"brief": "FR-1"}))
    assert (check.__name__, verdict.passed, verdict.marginal) == (name, False, marginal)
    assert verdict.reason


@pytest.mark.parametrize("name", checks.__all__)
def test_factories_suit_workflow_files(name):
    parameters = inspect.signature(getattr(checks, name)).parameters.values()
    assert sum(each.kind is not each.KEYWORD_ONLY for each in parameters) <= 1
    with pytest.raises(DefinitionError, match=f"{name}: marginal"):
        build(name, marginal="yes")


@pytest.mark.parametrize(
    "output",
    [
        "# Summary\nTides.\n# Sources\nA book.",
        "\ufeff## 1. 📋 **SUMMARY** ##\n### Detail\nTides.\n## Part 2: Sources\n- A book.",
        "Summary\n=======\nTides.\n\nSources and notes\n---\nA book.",
        "**Summary**\n\nTides.\n\n**Sources:** a book.",
        "# Summary\n**Approved**\n# Sources\nNOAA",
        "SUMMARY\nTides.\nSources:\n- A book.",
        "1. **Summary**\n   Tides.\n2. **Sources**\n   - A book.",
        "```markdown\n# Summary\n```\ncode\n```\n# Sources (2)\nA book.\n```",
        '```json\n{"summary": "Tides.", "sources": ["A book."]}\n```',
        "1. Run\n   ```\ncode\n   ```\n# Summary\nTides.\n# Sources\nA book.",
        "- Intro\n| Summary |\n|---|\n| Tides. |\nSources: a book.",
        "> | Summary | Sources |\n> |---|---|\n> | Tides. | A book. |",
        {"report": {"summary": "Tides.", "sources": [{"title": "A book"}]}},
        {"writer": "# Summary\nTides.", "finder": "# Sources\nA book."},
    ],
)
def test_sections_as_models_write_them(output):
    assert reason(checks.sections(["Summary", "Sources"]), output) == ""


@pytest.mark.parametrize(
    "output",
    [
        "The goals are many.\n# Non-goals\nSpeed.\n# Risks\n# End\nBye.",
        "Intro\n```\n# Goals\nx\n```\n## Risks\nTBD",
        {"risks": [], "text": "goals"},
        {"risks": None},
    ],
)
def test_missing_and_empty_sections_are_named(output):
    assert reason(checks.sections(["Goals", "Risks"]), output) == (
        "Add the missing sections: Goals. Fill in the empty sections: Risks."
    )


def test_length_counts_neither_padding_nor_keys():
    assert reason(checks.min_length(5), "ab cd") == ""
    assert reason(checks.min_length(6), "ab     cd\n\n").endswith("the output has 5.")
    assert reason(checks.min_length(3, words=True), "# one - two").startswith("Write at least 3 w")
    assert reason(checks.min_length(3), {"a_long_key": "ab"}).endswith("has 2.")


def test_vague_terms_are_quoted_in_their_place():
    found = reason(checks.no_vague_terms(), {"pitch": "A **Modern**, user friendly shop"})
    assert '"modern" in "pitch: A Modern, user friendly shop"' in found
    assert '"user friendly"' in found
    clean = "Modernism, at https://a.example/modern\n```py\nrobust = 1\n```"
    assert reason(checks.no_vague_terms(), clean) == ""
    assert reason(checks.no_vague_terms(["soon"]), "modern") == ""
    assert '"soon"' in reason(checks.no_vague_terms("soon"), "Soon.")


@pytest.mark.parametrize(
    "output",
    [
        "Churn is 12.5%.",
        "A $4B market",
        "We asked 40 customers",
        "Some 12,000 shops",
        "See [it](https://a.example/x).",
        "It grows (Okafor et al., 2021).",
        "According to Eurostat, it grows.",
        "## Sources\n- The harbour's tide tables",
        {"market_size": 4200},
    ],
)
def test_evidence(output):
    assert reason(checks.cites_evidence(), output) == ""
    assert "found 1, need 2" in reason(checks.cites_evidence(2), [output, output])


@pytest.mark.parametrize(
    "output",
    ["1. Studies show growth in 2024\n## 2.1 FR-3 B2B", "Sources: none", {"id": 7}, "# Sources"],
)
def test_what_is_no_evidence(output):
    assert "found 0, need 1" in reason(checks.cites_evidence(), output)


def test_requirements_are_matched_by_whole_id():
    check = checks.covers_requirements("brief")
    outputs = {"brief": {"FR-1": "x", "more": ["**FR-02**, NFR-1, FR-10 in UTF-8"]}}
    assert reason(check, "FR1 FR-2 NFR-1 FR-10", outputs=outputs) == ""
    assert reason(check, ["NFR-1, FR-10"], needs=outputs).endswith("by id: FR-1, FR-02.")
    own = checks.covers_requirements("brief", pattern=r"#\d+")
    assert reason(own, "#1", outputs={"brief": "#1 #2"}).endswith(": #2.")


@pytest.mark.parametrize(
    ("outputs", "lack"), [({}, "no output"), ({"brief": "prose"}, "no requirement ids")]
)
def test_nothing_to_cover_needs_a_person(outputs, lack):
    verdict = checks.covers_requirements("brief")(Attempt(output="FR-1", outputs=outputs))
    assert (verdict.passed, verdict.kind) == (False, "invalid_input")
    assert lack in verdict.reason


def test_json_schema_names_each_place():
    check = checks.json_schema(
        {
            "required": ["title"],
            "properties": {"sizes": {"items": {"$ref": "#/$defs/size"}}},
            "$defs": {"size": {"type": "integer"}},
        }
    )
    assert reason(check, '```json\n{"title": "t", "sizes": [1]}\n```') == ""
    found = reason(check, {"sizes": [1, "x" * 9000]})
    assert "$: 'title' is a required property; $.sizes[1]: 'xx" in found
    assert found.endswith("is not of type 'integer'.")
    assert len(found) < 400
    assert "not JSON" in reason(check, "Sure! Here it is.")
    assert "NaN" in reason(check, '{"title": NaN}')


def test_a_schema_may_ask_for_text():
    assert reason(checks.json_schema({"type": "string"}), "12") == ""
    assert reason(checks.json_schema({"enum": ["yes", "no"]}), "yes") == ""
    assert reason(checks.json_schema({"enum": ["yes", "no"]}), "yes\n") == ""
    assert "too long" in reason(checks.json_schema({"type": "string", "maxLength": 3}), '"abc"')


def test_a_remote_reference_is_refused_and_never_fetched():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        remote = {"$ref": f"http://127.0.0.1:{server.server_port}/a.json"}
        with pytest.raises(DefinitionError, match="nothing is fetched"):
            checks.json_schema({"properties": {"a": remote}})
        server.shutdown()
    assert requests == []


def test_min_score_takes_plain_and_async_scorers():
    async def coherence(attempt):
        return attempt.output

    assert reason(checks.min_score(lambda attempt: attempt.output, threshold=0.8), 0.8) == ""
    for scorer, subject in [(coherence, "coherence score"), (lambda a: coherence(a), "score")]:
        verdict = asyncio.run(checks.min_score(scorer, threshold=0.8)(Attempt(output=0.5)))
        assert verdict.reason == f"The {subject} is 0.5; it must be at least 0.8."


@pytest.mark.parametrize("score", [None, "0.9", True, float("nan")])
def test_a_score_that_is_no_number_breaks_the_gate(score):
    with pytest.raises(StageError, match="not a number"):
        checks.min_score(lambda attempt: score, threshold=0.5)(Attempt())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: checks.sections([]),
        lambda: checks.sections(["A", 3]),
        lambda: checks.no_vague_terms(["-"]),
        lambda: checks.min_length(0),
        lambda: checks.min_length(5, words="yes"),
        lambda: checks.cites_evidence("2"),
        lambda: checks.priorities([]),
        lambda: checks.covers_requirements(""),
        lambda: checks.covers_requirements("a", pattern="("),
        lambda: checks.json_schema("schema.json"),
        lambda: checks.json_schema({"type": "text"}),
        lambda: checks.json_schema({"const": {1, 2}}),
        lambda: checks.json_schema({"$ref": "#/$defs/gone"}),
        lambda: checks.min_score("f", threshold=1),
        lambda: checks.min_score(len, threshold="1"),
    ],
)
def test_bad_arguments_are_refused_at_definition(mistake):
    with pytest.raises(DefinitionError):
        mistake()


PIECES = ["\n", "\n", "  ", "# ", "- ", "**", "|", "|-|", "```", ":", "US-1", "Stories", "As a x "]
TEXT = st.lists(st.sampled_from([*PIECES, "I want ", "AC", "Priority"]) | st.text(max_size=3))
DATA = st.recursive(
    TEXT.map("".join) | st.none() | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(PIECES), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(DATA)
@pytest.mark.slow
def test_any_output_gets_a_verdict(output):
    for name in checks.__all__:
        assert len(reason(build(name), output, outputs={"brief": "FR-1"})) < 4000
