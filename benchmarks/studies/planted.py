"""Simulated tables, and the defects of real exports to plant in them.

Each defect takes the table so far, and gives the columns as an export has them, the same columns as they would be in
a clean table, and a test of whether it was found.
"""

import numpy as np
import pandas as pd

SCALES = [
    ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
    ["Never", "Rarely", "Sometimes", "Often", "Always"],
    ["Very dissatisfied", "Somewhat dissatisfied", "Somewhat satisfied", "Very satisfied"],
    ["Poor", "Fair", "Good", "Very good", "Excellent"],
    ["0", "1", "2", "3+"],
    ["Under 18", "18-34", "35-54", "55 or older"],
]
WORDS = np.array(["ash", "birch", "cedar", "elm", "fir", "larch", "oak"])


def clean_table(rng):
    """Some columns of each usual kind, with gaps in a third of the tables; and each row's cluster."""
    k = int(rng.integers(2, 4))
    z = rng.choice(k, int(rng.integers(300, 1200)), p=rng.dirichlet(np.full(k, 12)))

    def apart(distance):
        return distance * rng.permutation(k)[z]

    def normal(distance=0.0):
        return rng.normal(size=len(z)) + apart(distance)

    frame = pd.DataFrame(
        {
            "x": normal(3).round(int(rng.integers(2, 6))),
            "length": (150 + 8 * normal(2.5)).round(1),
            "age": np.clip(38 + 9 * normal(1), 18, None).round(),
            "amount": np.exp(6 + rng.uniform(0.3, 0.8) * normal(1.5)).round(int(rng.choice([0, 2]))),
            "visits": rng.poisson(rng.uniform(1, 3) + apart(2.5)),
            "rating": np.clip((2.3 + normal(0.8)).round(), 1, 5),
            "flag": (normal(1) > 0.5).astype(int),
            "kind": WORDS[np.clip((1 + normal(1)).round(), 0, 3).astype(int)],
        }
    )
    return (frame.mask(rng.random(frame.shape) < 0.03) if rng.random() < 1 / 3 else frame), z


def _one_skipped(*names):
    return lambda table: sum(name in table.skipped for name in names) == 1


def _has_family(name, count=1):
    return lambda table: sum(getattr(c.family, "name", "") == name for c in table.columns.values()) == count


def missing_code(frame, z, rng):
    options = {"x": [999, 99, -9, -99], "length": [999, -9, 9999], "age": [999, 99, -9], "amount": [-9, 999999, -1]}
    options |= {"visits": [99, 999, -9], "rating": [9, 99, -9], "flag": [9, 99, -9]}
    name = rng.choice(list(options))
    code, rows = int(rng.choice(options[name])), rng.random(len(z)) < rng.uniform(0.04, 0.08)

    def found(table):  # or a copy of it was kept instead
        return name in table.skipped or table.columns[name].options.get("missing") == (code,)

    return {name: frame[name].mask(rows, code)}, {name: frame[name].mask(rows)}, found


def copy(frame, z, rng):
    name, values = [
        ("flag", frame["flag"].map({0: "female", 1: "male"})),
        ("flag", 1 - frame["flag"]),
        ("kind", frame["kind"].map(dict(zip(WORDS, rng.permutation(7) + 1, strict=True)))),
        ("length", (frame["length"] / 2.54).round(int(rng.integers(3)))),
        ("amount", np.log(frame["amount"]).round(3)),
        ("age", 2020 - frame["age"]),
        ("age", pd.cut(frame["age"], [0, 35, 50, 200], labels=["young", "middle", "old"]).astype("str")),
        ("amount", (frame["amount"] > frame["amount"].median()).astype(int).mask(frame["amount"].isna())),
    ][rng.integers(8)]
    return {"other": values}, {}, _one_skipped(name, "other")


def formula(frame, z, rng):
    mass = rng.normal(70 + 5 * z, 9).round(1)
    ratio = (mass / (frame["length"] / 100) ** 2).round(1)
    return {"mass": mass, "bmi": ratio}, {"mass": mass}, _one_skipped("bmi")


def total(frame, z, rng):
    parts = {"calls": rng.poisson(3 + z), "letters": rng.poisson(2, len(z)), "called": rng.integers(2, size=len(z))}
    return parts | {"contacts": sum(parts.values())}, parts, _one_skipped("contacts")


def shares(frame, z, rng):
    n_parts = int(rng.integers(3, 6))
    means = rng.dirichlet(np.full(n_parts, 6), z.max() + 1)
    masses = rng.gamma(rng.uniform(8, 40) * means[z])
    parts = pd.DataFrame(100 * masses / masses.sum(1, keepdims=True)).round(int(rng.integers(3))).add_prefix("part_")
    return dict(parts.items()), {}, _has_family("composition")


def one_hot(frame, z, rng):
    n_levels = int(rng.integers(3, 7))
    label = pd.Series(rng.choice(WORDS[:n_levels], len(z), p=rng.dirichlet(np.full(n_levels, 8))))
    columns = pd.get_dummies(label, prefix=rng.choice(["area", None]), drop_first=rng.random() < 0.5)
    return dict(columns.astype(rng.choice([int, bool])).items()), {"area": label}, _has_family("one_hot")


def answers(frame, z, rng):
    n_answers, separator = int(rng.integers(3, 8)), rng.choice([";", ", ", "|"])
    ticked = rng.random((len(z), n_answers)) < rng.uniform(0.15, 0.6, (z.max() + 1, n_answers))[z]
    cells = [separator.join(rng.permutation(WORDS[:n_answers][row])) or None for row in ticked]
    return {"uses": cells}, dict(pd.DataFrame(ticked).add_prefix("uses_").items()), _has_family("answer", n_answers)


def skip_pattern(frame, z, rng):
    owns = rng.random(len(z)) < rng.uniform(0.4, 0.8)
    asked = {"make": rng.choice(WORDS[:3], len(z)), "fuel": rng.choice(WORDS[3:5], len(z))}
    asked["distance"] = rng.gamma(4, 30, len(z)).round()
    word, number = [("not applicable", "not applicable"), ("No car", 0), ("Does not apply", -8)][rng.integers(3)]
    gate = {"owns": np.where(owns, "yes", "no")}
    fillers = {"make": word, "fuel": word, "distance": number}
    export = {name: pd.Series(cells, dtype=object).where(owns, fillers[name]) for name, cells in asked.items()}

    def found(table):
        return all(np.isnan(table.columns[name].values[~owns]).all() for name in asked) and "owns" in table.columns

    return gate | export, gate | {name: pd.Series(cells).where(owns) for name, cells in asked.items()}, found


def ticks(frame, z, rng):
    ticked = rng.random(len(z)) < 0.2 + 0.2 * z
    mark = ["x", "Yes", 1, "Checked"][rng.integers(4)]
    return {"box": [mark if tick else None for tick in ticked]}, {"box": ticked}, lambda table: "box" in table.columns


def scale(frame, z, rng):
    levels = SCALES[rng.integers(len(SCALES))]
    codes = np.clip(rng.normal(1.2 + 0.6 * z, 1.2).round(), 0, len(levels) - 1).astype(int)
    refused = rng.random(len(z)) < rng.choice([0, 0.05])
    cells = np.where(refused, rng.choice(["Don't know", "Refused"], len(z)), np.array(levels)[codes])

    def found(table):
        return table.columns["view"].levels == tuple(levels) and table.columns["view"].order == "certain"

    return {"view": cells}, {"view": np.where(refused, np.nan, codes + 1)}, found


def ceiling(frame, z, rng):
    scores = {f"test_{j}": rng.normal(84 + 5 * z, 15).round(int(rng.integers(2))) for j in range(rng.integers(1, 5))}

    def found(table):
        return all(table.columns[name].options.get("censored") == (None, 100) for name in scores)

    return {name: np.minimum(values, 100) for name, values in scores.items()}, scores, found


def identifier(frame, z, rng):
    name = rng.choice(["SEQN", "caseid", "hhid", "CLIENTNUM", "respondent_no", "RecordID"])
    numbers = 10_000 + rng.choice(len(z) * int(rng.choice([3, 100, 10_000])), len(z), replace=False)
    return {name: np.sort(numbers) if rng.random() < 0.5 else numbers}, {}, _one_skipped(name)


# The code comes last, so that it is in the column alone and not in what was worked out from it.
DEFECTS = [
    copy,
    formula,
    total,
    shares,
    one_hot,
    answers,
    skip_pattern,
    ticks,
    scale,
    ceiling,
    identifier,
    missing_code,
]


def planted(seed):
    """A table with three defects, the same table clean, and for each defect's name its test."""
    rng = np.random.default_rng([14, seed])
    base, z = clean_table(rng)
    export, clean, tests = base, base, {}
    for i in sorted(rng.choice(len(DEFECTS), 3, replace=False)):
        as_exported, as_clean, tests[DEFECTS[i].__name__] = DEFECTS[i](base, z, rng)
        export, clean = export.assign(**as_exported), clean.assign(**as_clean)
    return export, clean, tests
