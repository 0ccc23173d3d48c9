"""The generated part of docs/performance.md."""

from . import printout
from .measures import ON_SQLITE, PEERS, STORES
from .printout import ms, table
from .results import NAMES, label

BEGIN, END = "<!-- python -m bench -->\n", "<!-- /python -m bench -->\n"

_COMPARED = {
    "short": "A line of {short:,} stages",
    "long": "A line of {long:,} stages",
    "gated": "{gated:,} stages with gates",
    "steps": "{short:,} durable steps",
}


def refreshed(page, r):
    sections = {
        "Beside the peers": "\n".join([_leads(r), _remarks(r), _CHART, _costs(r)]),
        "A wrapped client": printout.wrapped(r),
        "Long runs": _lengths(r),
        "Growth": printout.growth(r),
        "Machine and versions": printout.circumstances(r),
    }
    text = "".join(f"## {title}\n\n{body}\n" for title, body in sections.items())
    before, _, rest = page.partition(BEGIN)
    return before + BEGIN + printout.warning(r) + text + END + rest.partition(END)[2]


_CHART = "![Stages a second, beside the peers](performance.svg)\n"


def _leads(r):
    def lead(measure, setting):
        ours, *others = r.samples[measure]
        peers = (case for case in others if case.startswith(PEERS) and case.endswith(setting))
        fastest = max(peers, key=lambda case: r.rate(measure, case))
        times = r.rate(measure, ours) / r.rate(measure, fastest)
        return f"{times:.2f} times {NAMES[fastest.partition('/')[0]]}'s"

    rows = [
        [title.format(**r.sizes), lead(measure, "default"), lead(measure, "best")]
        for measure, title in _COMPARED.items()
    ]
    return table(["Our rate on SQLite", "Fastest peer by default", "Fastest at its best"], rows)


def _remarks(r):
    by_default, at_best = (
        r.rate("short", "ours/default") / r.rate("short", f"raw/{setting}")
        for setting in ("default", "best")
    )
    in_memory = r.rate("memory", "ours/memory") / r.rate("memory", "burr/memory")
    return (
        f"Below 1, the peer is faster. Durable steps are compared with DBOS alone. In memory, our "
        f"rate is {in_memory:.2f} times Burr's.\nOn the short line we reach {by_default:.0%} of "
        f"the rate of raw commits with SQLite's own checkpoints, and {at_best:.0%} with ours.\n"
    )


def _costs(r):
    rows = []
    for case in (case for case in ON_SQLITE if not case.startswith("raw")):
        line, (subject, setting) = r.figures("long", case), case.split("/")
        start = r.figures("imports", subject)
        starting = (
            [ms(start["import"]), ms(start["first_run"])] if setting == "default" else ["", ""]
        )
        rows.append(
            [label(case), f"{line['disk']:,.0f}", f"{line['peak'] / 1e6:.0f} MB", *starting]
        )
    head = f"Bytes a stage, of {r.sizes['long']:,}", "Memory", "Import", "Import and a first run"
    return table(["", *head], rows)


def _lengths(r):
    sizes = "short", "long", "longest"
    rows = [
        [STORES[store], *(f"{r.rate('lengths', f'{store}/{size}'):,.0f}" for size in sizes)]
        for store in r.stores()
    ]
    return table(["Stages a second", *(f"{r.sizes[size]:,} stages" for size in sizes)], rows)
