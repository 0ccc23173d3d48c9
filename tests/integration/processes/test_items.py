import json
from collections import Counter
from pathlib import Path

from support.command_line import Turnstile, invoke, lines_in, started, write_workflow

AT_ONCE = 4


def test_a_kill_in_the_middle_of_the_items_keeps_the_list_and_every_finished_item(monkeypatch):
    monkeypatch.setenv("FSM_STORE", "runs.db")
    turnstile = Turnstile()
    halfway = f'if [ "$FSM_ITEM.$FSM_ATTEMPT" = 20.1 ]; then {turnstile.command}; fi'
    work = f"echo $FSM_ITEM >> ran; {halfway}; echo $FSM_ITEM"
    write_workflow({"name": "all", "each": "cat list", "run": work}, max_parallel=AT_ONCE)
    items = [str(number) for number in range(40)]
    Path("list").write_text("\n".join(items))
    with (
        Path("progress").open("w") as progress,  # a pipe would fill up
        started("run", "flow.json", "--id", "r", stderr=progress) as process,
        turnstile.reached(),
    ):
        process.kill()
        process.wait()
    tasks = json.loads(invoke("status", "r", "--json").stdout)["stages"]["all"]["tasks"]
    finished = [index for index, task in tasks.items() if task["state"] == "DONE"]
    assert 20 - AT_ONCE < len(finished) < 40
    Path("list").write_text("another list")

    state = json.loads(invoke("resume", "r", "--json").stdout)

    assert state["outputs"]["all"] == [f"{item}\n" for item in items]
    times = Counter(lines_in("ran"))
    assert {times[item] for item in finished} == {1}
    assert times["20"] == 2
    assert times.total() <= 40 + AT_ONCE
