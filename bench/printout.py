"""Every figure, as the benchmark prints it. A section is left out if its measure was not run."""

from itertools import groupby

from .measures import CALLS, PEERS, STORES, TURNS
from .results import NAMES, label

_LINES = {
    "short": "A line of {short:,} stages on SQLite",
    "long": "A line of {long:,} stages on SQLite",
    "gated": "{gated:,} stages with gates and retries, on SQLite",
    "steps": "{short:,} durable steps on SQLite",
    "memory": "A line of {short:,} stages in memory",
}
_STARTS = {"import": "Import", "first_run": "Import to a first finished run"}
# What is measured, the measure and figure that have it, and how it should grow.
_GROWTH = [
    ("`fsm.load`, by stages", "reading", "load", "linear"),
    ("`fsm.replay`, by stages", "reading", "replay", "linear"),
    ("A team, by tasks", "team", "team", "linear"),
    ("`each`, by items", "items", "items", "linear"),
    ("The same: the most memory that Python allocates", "items", "memory_bytes", "linear"),
    ("The same: the log", "items", "log_bytes", "linear"),
    ("A line over one 100 KB input, by stages", "input", "input", "linear"),
    ("The same line with no input", "input", "no_input", "linear"),
    ("Stages that each read one earlier 100 KB output", "outputs", "outputs", "linear"),
    ("Shell stages that each print 1 MB", "shell", "shell", "linear"),
    ("Commands at once, within 1,024 descriptors", "commands", "commands", "linear"),
    ("Answers to one run, each with its resumption", "answers", "answers", "linear"),
    ("`store.list()`, by runs in the store", "crowd", "list", "linear"),
    ("`fsm.load` of one run, by runs in the store", "crowd", "status", "flat"),
    ("`fsm.find` of 50 runs by status, by runs in the store", "finding", "by_status", "flat"),
    ("The same by workflow and `since`", "finding", "by_time", "flat"),
    ("An idle worker's look for work, with a fifth of the runs waiting", "finding", "idle", "flat"),
    ("`fsm list`, the whole command", "crowd", "fsm_list", "linear"),
    ("`fsm status`, the whole command", "crowd", "fsm_status", "flat"),
    ("`fsm --help`, the whole command", "crowd", "fsm_help", "flat"),
    ("Starting Python, for comparison", "crowd", "python", "flat"),
]


def render(r):
    sections = [
        ("Where a peer wins", _losses(r)),
        *((title.format(**r.sizes), _line(r, measure)) for measure, title in _LINES.items()),
        ("A wrapped client", wrapped(r)),
        ("Long runs, on each store", _lengths(r)),
        ("Starting up", _starts(r)),
        ("Growth", growth(r)),
        ("Where the time and the bytes go", _profile(r)),
        ("Machine and versions", circumstances(r)),
    ]
    text = "".join(f"## {title}\n\n{body}\n" for title, body in sections if body)
    return warning(r) + text


def warning(r):
    words = "**These figures are from `--quick`: small sizes, one round. Do not quote them.**\n\n"
    return words if r.record["quick"] else ""


def table(head, rows):
    if not rows:
        return ""
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))


def ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"


def _megabytes(count):
    return f"{count / 1e6:,.1f} MB"


def _losses(r):
    """Every compared figure in which any peer, at any setting, does better than we do."""
    costs = {"disk": "bytes on disk", "commits": "commits", "peak": "peak memory"}
    contests = [
        (m, title.format(**r.sizes), {"rate": "time", **costs}) for m, title in _LINES.items()
    ]
    contests.append(("imports", "Starting up", {k: text.lower() for k, text in _STARTS.items()}))
    rows = []
    for measure, title, figures in (c for c in contests if c[0] in r.samples):
        ours, *others = r.samples[measure]
        for peer in (case for case in others if case.startswith(PEERS)):
            for figure, name in figures.items():
                mine, theirs = (r.median(measure, case, figure) for case in (ours, peer))
                if figure == "rate":
                    mine, theirs = 1 / mine, 1 / theirs
                if theirs < mine:
                    rows.append([f"{title}: {name}", label(peer), f"{theirs / mine:.0%}"])
    if rows or not any(measure in r.samples for measure, *_ in contests):
        return table(["Case", "Peer", "Its cost, as a share of ours"], rows)
    return "In none of the figures below.\n"


def _line(r, measure):
    head = ["", "Stages a second", "Range", "Ours over it", "Peak memory"]
    on_disk = measure != "memory"
    rows = []
    for case, samples in r.samples.get(measure, {}).items():
        ours, this = r.rate(measure, next(iter(r.samples[measure]))), r.figures(measure, case)
        low, high = min(samples["rate"]), max(samples["rate"])
        row = [
            label(case),
            f"{this['rate']:,.0f}",
            f"{low:,.0f} to {high:,.0f}" if low < high else "",
        ]
        row += [f"{ours / this['rate']:.2f}", f"{this['peak'] / 1e6:,.0f} MB"]
        rows.append([*row, f"{this['commits']:g}", f"{this['disk']:,.0f}"] if on_disk else row)
    return table([*head, "Commits a stage", "Bytes a stage"] if on_disk else head, rows)


def _lengths(r):
    if "lengths" not in r.samples:
        return ""
    sizes = {name: r.sizes[name] for name in ("short", "long", "longest")}
    rates, memory = [], []
    for store in r.stores():
        runs = [r.figures("lengths", f"{store}/{size}") for size in sizes]
        ratio = runs[-1]["rate"] / runs[0]["rate"]
        rates.append([STORES[store], *(f"{run['rate']:,.0f}" for run in runs), f"{ratio:.2f}"])
        peaks = (f"{run['peak'] / 1e6:,.0f} MB" for run in runs)
        memory.append([STORES[store], *peaks, f"{runs[-1]['grown'] / sizes['longest']:,.0f}"])
    rates.append([label("raw/best"), "", "", f"{r.rate('lengths', 'raw/longest'):,.0f}", ""])
    head = [f"{stages:,} stages" for stages in sizes.values()]
    missing = [name for store, name in STORES.items() if store not in r.stores()]
    return "\n".join(
        [
            table(["Stages a second", *head, "Last over first"], rates),
            table(["Peak memory", *head, "Bytes that a stage adds"], memory),
            *(f"{name} was not installed, so it was not measured.\n" for name in missing),
        ]
    )


def _starts(r):
    rows = []
    for subject in r.samples.get("imports", ()):
        ours, this = r.figures("imports", "ours"), r.figures("imports", subject)
        cells = ((ms(this[name]), f"{ours[name] / this[name]:.3f}") for name in _STARTS)
        rows.append([NAMES[subject], *(cell for pair in cells for cell in pair)])
    return table(["", *(h for text in _STARTS.values() for h in (text, "Ours over it"))], rows)


def growth(r):
    rows = []
    for text, measure, figure, shape in (row for row in _GROWTH if row[1] in r.samples):
        sizes = [r.sizes[case] for case in r.samples[measure]]
        costs = [r.median(measure, case, figure) for case in r.samples[measure]]
        shown = _megabytes if figure.endswith("_bytes") else ms
        cells = (f"{shown(cost)} at {size:,}" for cost, size in zip(costs, sizes, strict=True))
        expected = f"linear: {sizes[1] / sizes[0]:.3g}" if shape == "linear" else "flat: 1"
        rows.append([text, *cells, f"{costs[1] / costs[0]:.1f}", expected])
    return table(["", "Smaller", "Larger", "Ratio", "Should be"], rows)


def wrapped(r):
    parts = {"calls": _calls, "agents": _agents, "log": _log}
    return "\n".join(part(r) for measure, part in parts.items() if measure in r.samples)


def _calls(r):
    def row(title, case, figure):
        seconds = (r.median("calls", f"{case}/{kind}", figure) for kind in TURNS)
        return [title, *(f"{each * 1000:.2f} ms" for each in seconds)]

    rows = [row("On the bare client", CALLS[0], "bare"), row("`wrap` adds", CALLS[0], "added")]
    rows += [row(f"{label(case)}, adds", case, "added") for case in CALLS[1:]]
    return table(["", *TURNS.values()], rows)


def _agents(r):
    titles = {"ours": "One worker, with `wrap`", "bare": "Bare tasks, with no recovery-fsm"}
    rows = [[titles[case], f"{r.median('agents', case, 'peak') / 1e6:.0f} MB"] for case in titles]
    return table([f"{r.sizes['agents']:,} agents at once", "Peak memory"], rows)


def _log(r):
    def row(size):
        text, log = (r.median("log", size, figure) for figure in ("text", "log"))
        sizes = (f"{count / 1000:,.0f} KB" for count in (text, log))
        return [f"{r.sizes[size]} turns", *sizes, f"{log / text:.2f}"]

    return table(["A conversation", "Text", "Log", "Ratio"], list(map(row, r.samples["log"])))


def _profile(r):
    if "profile" not in r.samples:
        return ""
    return "\n".join(
        [
            _shares("Microseconds a stage", r.figures("profile", "time"), 1e6),
            _shares("Bytes a stage", r.figures("profile", "bytes"), 1),
            _shares("Milliseconds of importing", r.figures("profile", "import"), 1e3),
        ]
    )


def _shares(title, figures, scale):
    """`figures` are named `column/row`."""
    columns = {}
    for name, value in figures.items():
        column, _, row = name.partition("/")
        columns.setdefault(column, {})[row] = value * scale
    parts = list(columns.values())
    rows = [
        [name, *(f"{part[name]:,.0f} ({part[name] / sum(part.values()):.0%})" for part in parts)]
        for name in parts[0]
    ]
    total = ["**All**", *(f"**{sum(part.values()):,.0f}**" for part in parts)]
    return table([title, *columns], [*rows, total])


def circumstances(r):
    rounds = ", ".join(f"`{measure}` {r.rounds(measure)}" for measure in r.samples)
    text = _sitting("Measured", r.record)
    for later, pairs in groupby(r.record.get("again", {}).items(), key=lambda pair: pair[1]):
        names = ", ".join(f"`{measure}`" for measure, _ in pairs)
        text += _sitting(f"{names}: measured", later)
    return f"{text}- Rounds: {rounds}.\n"


def _sitting(what, record):
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return (
        f"- {what} on {record['date']}, in {record['seconds']} s, on {record['hardware']}. "
        f"The load average was {record['load']} at the start.\n"
        f"- Versions: {versions}.\n"
    )
