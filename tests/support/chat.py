"""A conversation that echoes its messages. As a script, it drives the run `chat` of a store."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

import fsm
from fsm.adapters import open_store


def echo(attempt):
    heard = []
    while text := fsm.receive("customer"):
        heard.append(text)
        fsm.emit(text)
    return heard


FLOW = fsm.Workflow("chat", [fsm.Stage("talk", echo)])

if __name__ == "__main__":
    with open_store(sys.argv[1]) as store:
        fsm.run(FLOW, store, run_id="chat")
