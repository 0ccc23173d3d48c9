"""What commands print and write is what it seems to be."""

from pathlib import Path

import pytest

from support.command_line import invoke, write_workflow


def test_columns_line_up_after_wide_characters():
    write_workflow({"name": "下書き", "run": "true"}, {"name": "polish", "run": "true"})
    table = invoke("run", "flow.json").stdout
    assert "  下書き  DONE" in table
    assert "  polish  DONE" in table


@pytest.mark.parametrize("call", ["diagram -o out.png", "report r -o out.pdf", "report -o out.svg"])
def test_text_is_not_written_under_the_name_of_a_picture(call):
    write_workflow({"name": "a", "run": "true"})
    invoke("run", "flow.json", "--id", "r")
    assert "cannot write ." in invoke(*call.split(), code=2).stderr
    assert not list(Path().glob("out.*"))


def test_a_file_that_cannot_be_written_is_named():
    said = invoke("diagram", "-o", "gone/out.dot", code=1).stderr
    assert said == "Error: gone/out.dot: No such file or directory\n"


@pytest.mark.parametrize("call", ["--store runs.db list", "--store=runs.db list", "--json list"])
def test_a_shared_option_in_front_is_shown_its_place(call):
    assert "follows the subcommand" in invoke(*call.split(), code=2).stderr
