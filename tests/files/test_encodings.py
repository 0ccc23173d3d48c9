import pytest

from fsm import DefinitionError
from fsm.adapters import load_workflow

LINES = "name: é", "stages:", "- name: s", "  instructions: |", "    🌊", "    b", ""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_files_as_people_save_them(load, mark, encoding, ending):
    workflow = load((mark + ending.join(LINES)).encode(encoding))
    assert (workflow.name, workflow.stages[0].instructions) == ("é", "🌊\nb\n")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone", "no such file"),
        ("", "cannot be read"),
        ("large", "larger than the limit"),
        ("latin", "line 2: is not UTF-8"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, name, cause):
    with (tmp_path / "large").open("wb") as large:
        large.truncate(1 << 26)
    (tmp_path / "latin").write_bytes(b"a\ncaf\xe9")
    with pytest.raises(DefinitionError, match=cause) as error:
        load_workflow(tmp_path / name)
    assert str(tmp_path / name) in str(error.value)
