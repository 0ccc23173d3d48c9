"""Commands and the command line need JSON, where bytes are tagged base64."""

import json
from pathlib import Path

from support.command_line import invoke, invoke_json, write_workflow

IMAGE = {"$bytes:7c1e94b0d3a85f26": "/wA="}


def test_a_command_reads_bytes_on_stdin_and_json_has_them_tagged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("painter.py").write_text('def draw(attempt):\n    return b"\\xff\\0"\n')
    draw = {"call": "painter:draw"}
    file = write_workflow(
        {"name": "draw", "run": draw, "verify": ["cat > checked"]},
        {"name": "save", "run": 'cat > image; cp "$FSM_CONTEXT" context.json'},
        {"name": "again", "run": draw, "approval": "after"},
    )
    assert invoke_json("run", file, "--id", "r", code=3)["escalation"]["output"] == IMAGE
    assert Path("image").read_bytes() == Path("checked").read_bytes() == b"\xff\0"
    assert json.loads(Path("context.json").read_text())["outputs"] == {"draw": IMAGE}
    assert "/wA=" in invoke("status", "r").output
    invoke("resolve", "r", "approve")
    assert "<2 bytes>" in invoke("run", file, "--id", "r").output
    assert invoke_json("status", "r")["outputs"]["again"] == IMAGE
