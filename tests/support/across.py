"""A fortnight of runs whose handlers keep a diary, and what each store must make of them."""

import json
import random
from collections import Counter, defaultdict

import pytest

import fsm
from fsm.ports.read import view
from support.finding import ids

DAY = 86_400
PLANS = (  # how each attempt ends
    ["fine"],
    ["transient", "fine"],
    ["transient", "transient", "fine"],
    ["permission", "fine"],
    ["transient", "permission", "fine"],
    ["logic", "logic", "logic", "fine"],
)


def fortnight(store, clock, count=24):
    """Gives (time, run id, figure, cost) for all that happened. Some are answered days later."""
    chance, diary = random.Random(3), []

    def work(attempt):
        ending = attempt.inputs["plan"][attempt.number - 1]
        attempt.spend(cost=(cost := chance.randrange(1, 99) / 1e6), tokens=10)
        diary.append((clock.now(), attempt.run_id, "spent", cost))
        if ending != "fine":
            diary.append((clock.now(), attempt.run_id, f"failed:{ending}", 0))
            diary.append((clock.now(), attempt.run_id, f"lost:{ending}", cost))
            raise fsm.StageError(ending, "no")

    flows, resting = [fsm.Workflow(name, [fsm.Stage("s", work)]) for name in ("Mail", "shop")], []
    for number in range(count):
        clock.advance(14 * DAY / count)
        flow, run_id, plan = chance.choice(flows), f"r{number}", PLANS[number % len(PLANS)]
        if stop := fsm.run(flow, store, run_id=run_id, inputs={"plan": plan}).escalation:
            diary.append((clock.now(), run_id, f"stopped:{stop.kind}", 0))
            resting.append((flow, run_id))
    for (flow, run_id), answer in zip(resting[::2], ["retry", "abort"] * count, strict=False):
        fsm.resolve(store, run_id, answer)
        fsm.run(flow, store, run_id=run_id)
    return diary


def counted(diary, since):
    """The runs and the cost of each figure."""
    runs, costs = defaultdict(set), Counter()
    for at, run_id, figure, cost in diary:
        if at >= since:
            runs[figure].add(run_id)
            costs[figure] += cost
    return runs, costs


def start(store, run_id, workflow="flow", **inputs):
    flow = fsm.Workflow(workflow, [fsm.Stage("s", str, approval="before")])
    fsm.run(flow, store, run_id=run_id, inputs=inputs)


class Across:
    """A subclass supplies the fixture `store`, which is empty."""

    @pytest.mark.slow
    def test_the_overview_of_each_period_agrees_with_the_handlers_diary(self, store, clock):
        began, diary = clock.now(), fortnight(store, clock)
        for since in began, clock.now() - 7 * DAY, clock.now() - 60:
            report = json.loads(fsm.report(store, format="json", since=since))
            runs, costs = counted(diary, since)

            assert {name: set(report["run_ids"][name]) for name in runs} == runs
            assert {name for name in report["run_ids"] if ":" in name} == runs.keys() - {"spent"}
            assert report["headline"]["cost"] == pytest.approx(costs["spent"])
            assert sum(row["cost"] for row in report["workflows"]) == pytest.approx(costs["spent"])
            for row in report["causes"]:
                assert row["stopped"] == len(runs[f"stopped:{row['cause']}"])
                assert row["failed"] == len(runs[f"failed:{row['cause']}"])
                assert row["cost"] == pytest.approx(costs[f"lost:{row['cause']}"])
        ranked = view(store).causes
        assert [row["cause"] for row in ranked] == ["permission", "logic", "transient"]

    def test_a_search_finds_part_of_an_id_or_of_the_inputs_in_any_case(self, store):
        start(store, "Ticket-ÄÖ", to="Straße 5, İZMİR", deep=[{"note": 'say "hi"\nC:\\tmp'}])
        start(store, "100%", path="a_b", name="Οδός Café", raw="\0\ud800")
        start(store, "long", text="words " * 1000 + "Finale token=abc123abc123")
        start(store, "keys", api_key="opensesame", url="https://ann:hunter2@example.org/x")
        start(store, "typed", note="It failed.\npassword: swordfish")
        for texts, expected in [
            (["ticket-äö", "STRASSE 5", "izmir", 'SAY "HI"\nc:\\TMP'], ["Ticket-ÄÖ"]),
            (["%", "a_b", "ΟΔΌΣ", "cafe\u0301", "\ud800"], ["100%"]),
            (["FINALE"], ["long"]),
            (["example.org"], ["keys"]),
            (["t_cket", "1%0", "flow", "opensesame", "hunter", "swordfish", "abc123"], []),
            ([""], ["100%", "Ticket-ÄÖ", "keys", "long", "typed"]),
        ]:
            for text in texts:
                assert sorted(ids(fsm.find(store, text=text))) == expected, text
        assert len(fsm.find(store, text="E", status="escalated", limit=2)) == 2
        assert fsm.find(store, text="finale", status="done") == []

    def test_a_search_goes_by_the_inputs_as_an_answer_has_left_them(self, store):
        def refused(attempt):
            raise fsm.StageError("permission", "no")

        flow = fsm.Workflow("flow", [fsm.Stage("s", refused)])
        fsm.run(flow, store, run_id="r", inputs={"host": "old", "user": "ann"})
        fsm.resolve(store, "r", "retry", inputs={"host": "mirror"})

        found = [ids(fsm.find(store, text=text)) for text in ("old", "mirror", "ann")]
        assert found == [[], ["r"], ["r"]]

    def test_a_workflow_is_found_in_another_case_unless_one_has_that_name(self, store):
        for name in "Équipe", "shop", "Shop":
            start(store, name, name)

        assert ids(fsm.find(store, workflow="éQUIPE")) == ["Équipe"]
        assert ids(fsm.find(store, workflow="Shop")) == ["Shop"]
        assert len(fsm.find(store, workflow=["SHOP", "Équipe"])) == 3
        assert len(fsm.find(store, workflow="SHOP", limit=1)) == 1
        assert fsm.find(store, workflow="Shop", text="équipe") == []

    def test_a_summary_says_if_a_run_is_degraded_or_used_an_unpriced_model(self, store):
        def work(attempt):
            attempt.spend(tokens=5, unpriced="modèle")
            raise fsm.StageError("unrecoverable", "gone")

        stage = fsm.Stage("s", work, fallbacks=fsm.Fallback("less", str))
        fsm.run(fsm.Workflow("flow", [stage]), store, run_id="a")
        untaken = fsm.Stage("s", str, when=lambda _: False)
        fsm.run(fsm.Workflow("flow", [untaken]), store, run_id="b")

        found = [(run.status, run.degraded, run.unpriced) for run in fsm.find(store)]
        assert found == [("done", True, "modèle"), ("done", False, None)]
