"""The four roles, as plain functions. In your own pipeline, each would ask a model."""

import csv
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import fsm

HERE = Path(__file__).parent
REQUIREMENT = re.compile(r"(REQ-\d+): a (\w+) can (\w+) (\w+) so that (.+) \((\d+)% of requests\)")
STORY = re.compile(r"## US-\d+ \((REQ-\d+)\)\nAs a (\w+), I want to (\w+) (\w+) ")
MUST_HAVE = 25  # percent of requests

# For each verb: how a tester can tell that it works, and its SQL.
VERBS = {
    "list": ("all 3 are shown", "SELECT id, name FROM {table} ORDER BY name"),
    "add": ("there are 4", "INSERT INTO {table} (name) VALUES (:name)"),
    "remove": ("there are 2", "DELETE FROM {table} WHERE id = :id"),
}


def read_table(name):
    with (HERE / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def document(**sections):
    return "\n".join(f"## {title}\n{text}\n" for title, text in sections.items())


def bullets(lines):
    return "\n".join(f"- {line}" for line in lines)


def analyse(attempt):
    """Backs the brief with the customers' own words, or with a count of their requests."""
    requests = read_table(attempt.inputs.get("requests", "requests.csv"))
    wishes = Counter((r["role"], r["verb"], r["thing"], r["benefit"]) for r in requests)
    if attempt.approach == "quote":
        evidence = [request["comment"] for request in requests]
    else:
        roles = Counter(request["role"] for request in requests)
        evidence = [f"{count} requests came from {role}s" for role, count in roles.items()]
    requirements = [
        f"REQ-{number}: a {role} can {verb} {thing} so that {benefit} "
        f"({count / len(requests):.0%} of requests)"
        for number, ((role, verb, thing, benefit), count) in enumerate(wishes.most_common(), 1)
    ]
    return document(
        Problem=f"People ask for {len(wishes)} things that they cannot do today.",
        Evidence=bullets(evidence),
        Requirements=bullets(requirements),
    )


def write_stories(attempt):
    """Covers what many ask for, and whatever else the feedback names."""
    named = re.findall(r"REQ-\d+", f"{attempt.output}\n{attempt.feedback}")
    stories = []
    for id, role, verb, thing, benefit, share in REQUIREMENT.findall(attempt.outputs["analyst"]):
        popular = int(share) >= MUST_HAVE
        if popular or id in named:
            stories.append(
                f"## US-{len(stories) + 1} ({id})\n"
                f"As a {role}, I want to {verb} {thing} so that {benefit}.\n\n"
                f"Priority: {'High' if popular else 'Low'}\n\n"
                f"Acceptance criteria:\n"
                f"- Given 3 {thing}, when I {verb} {thing}, then {VERBS[verb][0]}.\n"
            )
    return "\n".join(stories)


def tables_for(attempt):
    return bullets(sorted({thing for *_, thing in STORY.findall(attempt.outputs["pm"])}))


def design(attempt):
    """Buys the cheapest product for each layer, if the monthly budget allows."""
    budget = int(attempt.inputs.get("budget", 50))
    cheapest = {}
    for offer in sorted(read_table("catalogue.csv"), key=lambda offer: int(offer["monthly_cost"])):
        cheapest.setdefault(offer["layer"], offer)
    cost = sum(int(offer["monthly_cost"]) for offer in cheapest.values())
    if cost > budget:
        raise fsm.StageError("resource", f"the cheapest stack costs {cost}; the budget is {budget}")
    layers = {layer: offer["product"] for layer, offer in cheapest.items()}
    return document(**layers, Tables=tables_for(attempt))


def standard_stack(attempt):
    return document(Storage="A SQLite file", Hosting="The office PC", Tables=tables_for(attempt))


def write_schema(attempt):
    tables = re.findall(r"^- (\w+)$", attempt.outputs["architect"], re.MULTILINE)
    return "".join(
        f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, name TEXT NOT NULL);\n" for table in tables
    )


def write_queries(attempt):
    stories = STORY.findall(attempt.outputs["pm"])
    return {id: VERBS[verb][1].format(table=thing) for id, _, verb, thing in stories}


def queries_run(attempt):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(attempt.needs["schema"])
        for requirement, query in attempt.output.items():
            try:
                database.execute(query, {"id": 1, "name": "ladder"})
            except sqlite3.Error as error:
                return fsm.Verdict(False, f"the query for {requirement} fails: {error}")
    return True


def write_manual(attempt):
    stories = STORY.findall(attempt.outputs["pm"])
    return bullets(f"A {role} can {verb} {thing}." for _, role, verb, thing in stories)


def list_stories(attempt):
    """A child does not see its parent's outputs, so each item carries what its story needs."""
    product, guarded = attempt.outputs["developer"], attempt.inputs.get("sign_off")
    return [
        {
            "id": id,
            "verb": verb,
            "table": thing,
            "schema": product["schema"],
            "query": product["queries"][id],
            "needs_sign_off": verb == guarded,
        }
        for id, _, verb, thing in STORY.findall(attempt.outputs["pm"])
    ]


def build_story(attempt):
    story = attempt.item
    return f"-- name: {story['verb']}_{story['table']}\n{story['query']};\n"


def meets_its_criterion(attempt):
    """Acts out "given 3, when I..., then...", on a database of its own."""
    story, table = attempt.item, attempt.item["table"]
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(story["schema"])
        database.executemany(f"INSERT INTO {table} (name) VALUES (?)", "abc")
        shown = database.execute(attempt.output, {"id": 1, "name": "ladder"}).fetchall()
        count = len(shown or database.execute(f"SELECT * FROM {table}").fetchall())
    criterion = VERBS[story["verb"]][0]
    return fsm.Verdict(str(count) in criterion.split(), f"found {count}; wanted: {criterion}")


def merge_story(attempt):
    return f"-- {attempt.item['id']}\n{attempt.outputs['build']}"
