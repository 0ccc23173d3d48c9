import subprocess
import sys

import pytest

import fsm
from fsm.adapters import open_store
from support import chat


def test_a_conversation_is_held_and_watched_from_another_process(location):
    with open_store(location) as store:
        fsm.start(chat.FLOW, store, run_id="chat")
        fsm.send(store, "chat", "customer", "early", id="first")
        replies = (event for event in fsm.watch(store, "chat") if event.type != "transition")
        driver = subprocess.Popen([sys.executable, chat.__file__, location])
        try:
            first = next(replies)
            assert first.data == "early"
            fsm.send(store, "chat", "customer", "again", id="first")
            fsm.send(store, "chat", "customer", "live")
            assert next(replies).data == "live"
            fsm.send(store, "chat", "customer", "")
            assert not list(replies) and driver.wait(60) == 0
        finally:
            driver.kill()
            driver.wait()

        later = fsm.watch(store, "chat", after=first.seq)
        assert [event.data for event in later if event.type != "transition"] == ["live"]
        assert fsm.load(store, "chat").outputs == {"talk": ["early", "live"]}
        with pytest.raises(fsm.RefusedError, match="it is done"):
            fsm.send(store, "chat", "customer", "late")
