import queue
import re
import sys
from pathlib import Path
from types import ModuleType

from fastapi.testclient import TestClient

PAGE = Path(__file__).parents[3] / "docs" / "integrations" / "fastapi.md"


def test_the_example_takes_a_ticket_through_its_approval(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M)
    monkeypatch.setitem(sys.modules, "service", service := ModuleType("service"))
    service.heard = heard = queue.Queue()
    exec(example.replace("[flow])", "[flow], on_transition=heard.put)"), vars(service))

    def once(status):
        while heard.get(timeout=60).status != status:
            pass
        return client.get("/tickets/7").json()

    with TestClient(service.app) as client:
        assert client.get("/tickets/7").status_code == 404
        for _ in range(2):
            assert client.put("/tickets/7?subject=tides").status_code == 202
        waiting = once("escalated")["waiting"]
        assert client.post("/tickets/7/approve?escalation=e0").status_code == 409
        assert client.post(f"/tickets/7/approve?escalation={waiting['id']}").status_code == 200

        assert once("done")["outputs"] == {"draft": waiting["draft"], "send": "sent"}
