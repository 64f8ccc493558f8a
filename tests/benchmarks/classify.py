"""`classify` against DeepDiff on a pair of 20-field records, and how it scales."""

from functools import partial

from deepdiff import DeepDiff
from measure import best, each_s, show

from pytest_timing_contract import Observation, classify


def record(side, fields=20, wrong=False):
    own = {f"field_{n}": [n, f"text {n}", n / 3][n % 3] for n in range(fields - 4)}
    noise = {"schedule_hash": side, "wall_elapsed_ns": len(side) * 1000}
    return {"terminal_outcome": "error" if wrong else "ok", "quiescent": True, **own, **noise}


def judge(*records):
    return classify([Observation(("lab", "live")[index > 0], fields) for index, fields in enumerate(records)])


def main():
    pairs = {
        "only noise differs": (record("lab"), record("live")),
        "a result differs": (record("lab"), record("live", wrong=True)),
        "nested": ({"result": record("lab")}, {"result": record("live")}),
    }
    for name, (lab, live) in pairs.items():
        made = [Observation("lab", lab), Observation("live", live)]
        jobs = partial(DeepDiff, lab, live), partial(classify, made), partial(judge, lab, live)
        peer, ours, whole = best(*(partial(each_s, job, 100) for job in jobs), repeats=15)
        show(name, peer / ours, "x as fast as DeepDiff", least=5)
        show("  with the copying of the records", peer / whole, "x as fast as DeepDiff")
    for what, make in {
        "fields": lambda n: [record("lab", n), record("live", n)],
        "attempts": lambda n: [record("lab")] * (n // 5),
    }.items():
        small, large = best(*(partial(each_s, partial(judge, *make(n))) for n in (2000, 20000)), repeats=15)
        show(f"ten times the {what}", large / small, "x the time")
