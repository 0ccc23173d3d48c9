"""The handlers of workflow.yaml. None of them retries, waits or catches an error."""

import itertools
import json
import re
import urllib.request
from collections import Counter
from pathlib import Path

import fsm

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _get(attempt, path):
    with _direct.open(attempt.inputs["shop"] + path, timeout=10) as response:
        return json.load(response)


def fetch(attempt):
    """Keeps each page under the attempt's key, which a transient retry shares."""
    folder = Path(__file__).with_name("pages") / attempt.key
    folder.mkdir(parents=True, exist_ok=True)
    orders = []
    for number in itertools.count():
        kept = folder / f"{number}.json"
        if not kept.exists():
            draft = kept.with_suffix(".new")  # so that a kill leaves no half page
            draft.write_text(json.dumps(_get(attempt, f"/orders/{number}")))
            draft.replace(kept)
        page = json.loads(kept.read_text())
        orders += page["orders"]
        if page["last"]:
            break
    return {"orders": orders, "total": page["total"]}


def draft(attempt):
    orders = attempt.outputs["fetch"]["orders"]
    if attempt.approach == "deduplicated":
        orders = list({order["id"]: order for order in orders}.values())
    sales = Counter()
    for order in orders:
        sales[order["region"]] += order["amount"]
    return "\n".join(
        [
            "# Summary",
            f"{len(orders)} orders brought in ${sales.total()}.",
            "# Regions",
            *(f"- {region}: ${amount}" for region, amount in sales.most_common()),
            "# Method",
            f"Orders from the shop's API, {attempt.approach}.",
        ]
    )


def _sales_in(report):
    return {region: int(amount) for region, amount in re.findall(r"- (\w+): \$(\d+)", report)}


def counts_each_order_once(attempt):
    counted = int(re.search(r"(\d+) orders", attempt.output)[1])
    total = attempt.outputs["fetch"]["total"]
    return fsm.Verdict(counted == total, f"it counts {counted} orders, but the shop has {total}")


def rate(attempt):
    """F: orders that were fetched. C: sales that have a region. L: the parts add up."""
    fetched, sales = attempt.outputs["fetch"], _sales_in(attempt.output)
    stated = int(re.search(r"brought in \$(\d+)", attempt.output)[1])
    return fsm.Rating(
        f=100 * len({order["id"] for order in fetched["orders"]}) // fetched["total"],
        c=100 - 100 * sales.get("Unassigned", 0) // stated,
        l=100 if sum(sales.values()) == stated else 0,
    )


def agrees_with_ledger(attempt):
    ledger, sales = _get(attempt, "/ledger"), _sales_in(attempt.output)
    wrong = [region for region in ledger if sales.get(region) != ledger[region]]
    return fsm.Verdict(not wrong, f"the ledger disagrees on {wrong}" if wrong else "")
