import pytest

from fsm import DefinitionError
from fsm.adapters._text import read_text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_files_as_people_save_them(tmp_path, mark, encoding, ending):
    path = tmp_path / "a"
    path.write_bytes(f"{mark}name: é{ending}🌊{ending}".encode(encoding))
    assert read_text(path, limit=path.stat().st_size) == "name: é\n🌊\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone", "no such file"),
        ("", "cannot be read"),
        ("large", "limit of 9 bytes"),
        ("latin", "line 2: is not UTF-8"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, name, cause):
    (tmp_path / "large").write_bytes(b"x" * 10)
    (tmp_path / "latin").write_bytes(b"a\ncaf\xe9")
    with pytest.raises(DefinitionError, match=cause) as error:
        read_text(tmp_path / name, limit=9)
    assert str(tmp_path / name) in str(error.value)
