"""`classify` against DeepDiff on a pair of 20-field records, and how it scales."""

import time
import timeit

from deepdiff import DeepDiff

from pytest_timing_contract import Observation, classify


def best(*functions, number):
    timers = [timeit.Timer(function, timer=time.process_time) for function in functions]
    return map(min, zip(*([timer.timeit(number) for timer in timers] for _ in range(15)), strict=True))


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
        peer, ours, whole = best(
            lambda a=lab, b=live: DeepDiff(a, b),
            lambda made=made: classify(made),
            lambda a=lab, b=live: judge(a, b),
            number=100,
        )
        print(f"{name}: {peer / ours:.1f}x DeepDiff (target: 5x); {peer / whole:.1f}x with copying the records")
    for what, make in {
        "fields": lambda n: [record("lab", n), record("live", n)],
        "attempts": lambda n: [record("lab")] * (n // 5),
    }.items():
        small, large = best(
            *(lambda records=records: judge(*records) for records in (make(2000), make(20000))), number=1
        )
        print(f"ten times the {what}: {large / small:.1f}x the time")


if __name__ == "__main__":
    main()
