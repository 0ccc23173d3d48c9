"""Graphs that release b23ff89 left in a `node` repeat nothing."""

import gzip

import pytest
from langgraph.types import Command

from support.cut_short import RECORDED
from support.waiting_nodes import APPROVE, DATABASES, thread

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def recorded(tmp_path):
    for name in DATABASES:
        packed = (RECORDED / "nodes" / f"{name}.db.gz").read_bytes()
        (tmp_path / f"{name}.db").write_bytes(gzip.decompress(packed))


@pytest.mark.parametrize(
    ("name", "answers", "outputs", "new"),
    [
        ("agent", [APPROVE, "yes"], {"a": ["paid", "yes"]}, [2]),
        ("escalation", ["approve"], {"a": None, "b": None}, ["b"]),
        ("clock", ["yes", "yes"], {"a": ["paid", "yes"]}, []),  # the handler has to ask again
        ("crash", [None], {"a": None}, []),
    ],
)
def test_it_goes_on(tmp_path, name, answers, outputs, new):
    with thread(name, tmp_path, done := []) as send:
        states = [send(answer and Command(resume=answer)) for answer in answers]
    assert (states[-1], done) == (outputs, new)


@pytest.mark.parametrize(("name", "repeated"), [("task", "task"), ("two", "node")])
def test_a_person_is_asked_if_it_cannot(tmp_path, name, repeated):
    with thread(name, tmp_path, done := []) as send:
        [question] = send(Command(resume="yes"))["__interrupt__"]
        assert ("an earlier release" in question.value["message"], done) == (True, [])
        [question] = send(Command(resume="retry"))["__interrupt__"]
    assert (question.value, done) == ("sure?", [repeated])
