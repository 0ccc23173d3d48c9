"""Messages, sleeps, the approval of one call, and what is emitted."""

import asyncio
import threading
from datetime import timedelta

import pytest

import fsm
from fsm import Stage, Workflow
from fsm.adapters.temporal import _client, _outbox, _protocol, _workflow, worker
from support.chat import echo
from support.temporal import events, finish, replayed, shown

pytestmark = pytest.mark.anyio


async def test_a_live_conversation_is_not_replayed_at_each_turn(client, runs, name):
    calls = []
    flow = Workflow(name, [Stage("talk", lambda attempt: calls.append(1) or echo(attempt))])
    async with worker(flow, client):
        replies, seen = shown(runs, await runs.start(flow, run_id=name)), []
        for text in "abcde":
            await runs.send(name, "customer", text, id=text)
            await runs.send(name, "customer", "twice", id=text)
            seen.append(await anext(replies))
        await runs.send(name, "customer", "")
        assert [event async for event in replies] == []

    assert [event.data for event in seen] == (await runs.load(name)).outputs["talk"] == [*"abcde"]
    assert len(calls) == 2  # up to its first wait, and then in place
    assert [event async for event in shown(runs, name, after=seen[2].seq)] == seen[3:]
    await runs.send(name, "customer", "twice", id="a")
    with pytest.raises(fsm.RefusedError, match="it is done"):
        await runs.send(name, "customer", "late")
    with pytest.raises(fsm.RunNotFoundError):
        await runs.send("nobody", "customer", "hello")
    with pytest.raises(fsm.RunNotFoundError):
        await anext(runs.watch("nobody"))
    await replayed(client, name)


async def test_messages_sent_at_once_outlive_continuing_as_new(client, runs, name, monkeypatch):
    monkeypatch.setattr(_workflow, "MAX_EVENTS", 30)
    monkeypatch.setattr(_workflow, "MAX_ACTIONS", 1)  # which a waiting item must not use up

    def listen(attempt):
        return [fsm.receive(attempt.item, timeout="2d") for _ in range(4)]

    flow = Workflow(name, [Stage("listen", listen, each=lambda _: [*"abc"])])
    async with worker(flow, client):
        await runs.start(flow, run_id=name)
        await asyncio.gather(*(runs.send(name, topic, n) for topic in "cba" for n in range(4)))
        assert (await runs.wait(name)).outputs == {"listen": [[0, 1, 2, 3]] * 3}
    assert len(await replayed(client, name)) > 2


async def test_timers_end_and_one_call_is_denied(client, runs, name):
    @fsm.effect(approval=True)
    def refund(euros):
        raise AssertionError("it was denied")

    def work(attempt):
        fsm.sleep(0.05)
        silence = fsm.receive("customer", timeout=0.05)
        try:
            return refund(200)
        except fsm.Denied as denied:
            return [silence, denied.note, fsm.receive("bank")]

    flow = Workflow(name, [Stage("work", work)])
    async with worker(flow, client):
        assert (await finish(runs, flow)).escalation.signal == "APPROVAL_REQUIRED"
        await runs.send(name, "bank", "early")
        assert (await runs.wait(name)).escalation
        await runs.resolve(name, "deny", note="too much")
        assert (await runs.wait(name)).outputs == {"work": [None, "too much", "early"]}
    await replayed(client, name)


async def test_a_run_that_waits_can_be_rolled_back_terminated_and_aborted(client, runs, name):
    def work(attempt):
        fsm.emit("asking")
        fsm.emit(fsm.receive("customer"))
        fsm.sleep("2d")

    flow = Workflow(name, [Stage("work", work)])
    async with worker(flow, client):
        replies = shown(runs, await runs.start(flow, run_id=name))
        transitions = runs.watch(name)

        async def waiting():
            async for event in transitions:
                if event.type == "transition" and event.data["rule"] == "call_awaited":
                    return

        await waiting()
        await runs.rollback(name, "work")
        await waiting()
        await client.get_workflow_handle(f"fsm:{name}").terminate()
        await runs.send(name, "customer", "kept")
        await runs.start(flow, run_id=name)
        await waiting()
        assert (await runs.resolve(name, "abort")).status == "aborted"
        seen = [event.data if event.type == "emitted" else None async for event in replies]
    assert seen[:4] == ["asking", None, "asking", "kept"]


async def test_a_message_that_cannot_be_taken_is_a_clear_error(client, runs, name, monkeypatch):
    monkeypatch.setattr(_protocol, "MAX_LOG", 100_000)
    flow = Workflow(name, [Stage("talk", echo)])
    await runs.start(flow, run_id=name)
    with (
        monkeypatch.context() as hurried,
        pytest.raises(fsm.StoreError, match="id='first'"),
    ):
        hurried.setattr(_client, "PATIENCE", timedelta(seconds=0.2))
        await runs.send(name, "customer", "hello", id="first")
    async with worker(flow, client):
        await runs.send(name, "customer", "hello", id="first")
        with pytest.raises(fsm.RefusedError, match="the size of this run's log"):
            await runs.send(name, "customer", "x" * 100_000)
        with pytest.raises(fsm.DefinitionError, match="the limit is 1,048,576"):
            await runs.send(name, "customer", "x" * 2_000_000)
        await runs.send(name, "customer", "")
        assert (await runs.wait(name)).outputs == {"talk": ["hello"]}


async def test_long_output_goes_in_ever_rarer_batches_that_fit(client, runs, name, monkeypatch):
    monkeypatch.setattr(_outbox, "DOUBLING", 0.05)  # so the second batch is due in half an hour
    is_seen, large = threading.Event(), "x" * 700_000

    @fsm.step
    def reply(text, fails=False):  # which saves what it has emitted
        fsm.emit(text)
        if fails:
            raise LookupError

    def work(attempt):
        fsm.emit("live")
        is_seen.wait()
        for number in range(5):
            reply(number)
        with pytest.raises(LookupError):
            reply("half a reply", fails=True)
        for _ in range(3):
            fsm.emit(large)

    flow = Workflow(name, [Stage("work", work)])
    async with worker(flow, client):
        replies = shown(runs, await runs.start(flow, run_id=name))
        assert (await anext(replies)).data == "live"
        await runs.send(name, "customer", "while it is at work")
        is_seen.set()
        restart, *rest = [event async for event in replies]
        assert (await runs.wait(name)).status == "done"
    assert restart.type == "restart"
    assert [event.data for event in rest] == ["live", *range(5), *[large] * 3]
    [history] = await replayed(client, name)
    signals = [
        each.input.payloads[0].data for each in events(history, "workflow_execution_signaled")
    ]
    assert sum(b'"pieces"' in signal for signal in signals) == 5
