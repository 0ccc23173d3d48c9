"""Two worker processes whose handlers time out inside slow effects, and are killed there.

As a script, it is one of those workers. Time is real here, since a handler's timeout always is.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

import fsm
from fsm.adapters import open_store
from support.ledger import Ledger

ORDERS = 36
TIMEOUT, SLOW, BETWEEN_ORDERS, PATIENCE = 0.5, 3.0, 0.3, 120  # seconds
KILL_AFTER = 12, 21, 30  # orders


def refunded(ledger):
    return [entry["order"] for entry in ledger.read("refunded")]


def find_refund(order):
    return f"refund {order}" if order in refunded(fsm.current_attempt().context) else None


def pay(order):
    """An order's first request is slow: mostly before the money moves, and sometimes after."""
    ledger = fsm.current_attempt().context
    is_first = all(entry["order"] != order for entry in ledger.read("begun"))
    ledger.add("begun", order=order, pid=os.getpid(), at=time.time())
    time.sleep(SLOW if is_first and order % 3 else 0)
    ledger.add("refunded", order=order)
    time.sleep(SLOW if is_first and not order % 3 else 0)
    ledger.add("ended", order=order, pid=os.getpid())
    return f"refund {order}"


@fsm.effect(key=lambda order: order, lookup=find_refund)
def refund_with_lookup(order: int) -> str:
    return pay(order)


@fsm.effect
def refund(order: int) -> str:
    return pay(order)


def handle(attempt):
    order = attempt.inputs["order"]
    return refund(order) if order % 2 else refund_with_lookup(order)


# On a busy machine a quick request may time out too, so there are attempts to spare.
FLOW = fsm.Workflow(
    "refunds", [fsm.Stage("refund", handle, timeout=TIMEOUT)], fsm.Policy(max_attempts=8, wait=0.2)
)


class Workers:
    def __init__(self, location, ledger):
        self.ledger, self.command = ledger, [sys.executable, __file__, location, ledger.path]
        self.alive = {}

    def __enter__(self):
        self._start()
        self._start()
        return self

    def __exit__(self, *_):
        for worker in self.alive.values():
            worker.kill()
            worker.wait()

    def _start(self):
        worker = subprocess.Popen(self.command)
        self.alive[worker.pid] = worker

    def are_up(self):
        assert all(worker.poll() is None for worker in self.alive.values()), "a worker has exited"
        return set(self.alive) <= {entry["pid"] for entry in self.ledger.read("up")}

    def requests_under_way(self):
        begun, ended = self.ledger.read("begun"), self.ledger.read("ended")
        over = {(entry["order"], entry["pid"]) for entry in ended}
        return [e for e in begun if e["pid"] in self.alive and (e["order"], e["pid"]) not in over]

    def replace_one(self):
        """Kills a worker that is inside a request whose handler has timed out, if there is one."""
        late = [e for e in self.requests_under_way() if time.time() > e["at"] + 2 * TIMEOUT]
        if late:
            worker = self.alive.pop(late[-1]["pid"])
            worker.kill()
            worker.wait()
            self._start()
        return bool(late)


def answer_truthfully(store, ledger, questions):
    for run in fsm.find(store, status=["escalated", "blocked"]):
        stop, order = fsm.load(store, run.run_id).escalation, int(run.run_id)
        assert stop.signal == "OUTCOME_UNKNOWN", str(stop)
        questions[order] = stop.reason
        result = {"output": f"refund {order}"} if order in refunded(ledger) else {}
        fsm.resolve(store, run.run_id, "retry", escalation=stop.id, **result)


def until(is_over, meanwhile=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not is_over():
        assert time.monotonic() < deadline, "the workers have not finished"
        meanwhile()
        time.sleep(0.1)


def check_timeouts_and_kills(location, folder):
    ledger, questions, kills = Ledger(folder / "ledger"), {}, 0
    with open_store(location) as store, Workers(location, ledger) as workers:
        until(workers.are_up)
        for order in range(ORDERS):
            fsm.start(FLOW, store, run_id=str(order), inputs={"order": order})
            time.sleep(BETWEEN_ORDERS)
            answer_truthfully(store, ledger, questions)
            if kills < sum(order >= due for due in KILL_AFTER) and workers.are_up():
                kills += workers.replace_one()
        until(
            lambda: len(fsm.find(store, status="done")) == ORDERS,
            lambda: answer_truthfully(store, ledger, questions),
        )
        until(lambda: not workers.requests_under_way())
        outputs = [fsm.load(store, str(order)).outputs["refund"] for order in range(ORDERS)]
        diverged = [order for order in range(ORDERS) if fsm.replay(store, str(order)).diverged]

    times = Counter(refunded(ledger))
    wrong = {order: times[order] for order in range(ORDERS) if times[order] != 1}
    assert not wrong, f"times refunded, by order: {wrong}"
    assert outputs == [f"refund {order}" for order in range(ORDERS)] and not diverged
    assert kills and len({entry["pid"] for entry in ledger.read("begun")}) > 2
    assert all(order % 2 for order in questions), f"a lookup could have told: {questions}"
    assert all(f"refund(order={order})" in why for order, why in questions.items()), questions


if __name__ == "__main__":
    outside = Ledger(Path(sys.argv[2]))
    with open_store(sys.argv[1]) as shared:
        outside.add("up", pid=os.getpid())
        fsm.Worker(shared, [FLOW], context=outside).run()
