"""Tables with known clusters."""

import warnings

import numpy as np
import pandas as pd

import mixtab as mt


def quiet_fit(schema, frame, k, seed, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        return mt.Mixture(schema, k).fit(frame, seed=seed, progress=False, **options)


def quiet_sweep(schema, frame, k, seed, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        return mt.sweep(schema, frame, k, seed=seed, progress=False, **options)


def mixed_table(rng, n, k):
    """Eight binary columns, three counts, a normal and a gamma, with overlapping clusters; and the clusters."""
    clusters = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))

    def by_cluster(draw, *arguments):
        return draw(*arguments, k)[clusters]

    columns = {f"flag{j}": ("bernoulli", rng.random(n) < by_cluster(rng.uniform, 0.1, 0.9)) for j in range(8)}
    columns |= {f"count{j}": ("poisson", rng.poisson(by_cluster(rng.lognormal, 1, 0.6))) for j in range(3)}
    columns["size"] = "normal", rng.normal(by_cluster(rng.normal, 0, 1))
    columns["amount"] = "gamma", rng.gamma(3, by_cluster(rng.lognormal, 2, 0.5))
    frame = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    return frame, {name: family for name, (family, _) in columns.items()}, clusters


def dependent_table(rng, n, k, dependence, width=12):
    """Normal, lognormal, count, ordinal and binary columns that are correlated within clusters; and the clusters.

    Each column shows a hidden normal score. The scores share "one trait", "three traits" or, two by two, a few "pairs".
    """
    clusters = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))
    trait_of_column = {
        "one trait": np.zeros(width, int),
        "three traits": rng.permutation(width) % 3,
        "pairs": np.maximum(rng.permutation(width) // 2 - width // 2 + 4, 0),  # three pairs, and 0 for the rest
    }[dependence]
    loadings = rng.uniform(0.5, 0.85, width) * rng.choice([-1, 1], width, p=[0.25, 0.75])
    if dependence == "pairs":
        loadings *= trait_of_column > 0
    traits, noise = rng.normal(size=(n, 4))[:, trait_of_column], rng.normal(size=(n, width))
    scores = rng.normal(0, 1, (k, width))[clusters] + loadings * traits + np.sqrt(1 - loadings**2) * noise
    shown = {
        "size": lambda score: 50 + 10 * score,
        "amount": lambda score: np.exp(3 + 0.6 * score),
        "count": lambda score: rng.poisson(np.exp(1.2 + 0.5 * score)),
        "rating": lambda score: 1 + np.digitize(score, [-1.5, -0.5, 0.5, 1.5]),
        "flag": lambda score: score > 0,
    }
    kinds = list(shown) * width
    return pd.DataFrame({f"{kinds[j]}{j}": shown[kinds[j]](scores[:, j]) for j in range(width)}), clusters


def skewed_cloud(rng, n, width=6):
    """One group, whose columns are correlated, and skewed in ways that no family quite describes."""
    loadings = rng.uniform(0.6, 0.9, width)
    scores = loadings * rng.normal(size=(n, 1)) + np.sqrt(1 - loadings**2) * rng.normal(size=(n, width))
    bent = np.sinh(np.arcsinh(scores) + rng.uniform(0.3, 1, width))
    return pd.DataFrame(np.where(np.arange(width) % 2, np.exp(0.7 * scores), bent)).add_prefix("x")


ITEMS = dict.fromkeys("abcdef", "bernoulli")
ITEM_CHANCES = np.array([0.27, 0.73])


def overlapping_items(rng, clusters):
    """Six binary columns that tell two clusters apart with a relative entropy of about 0.6."""
    return pd.DataFrame(rng.binomial(1, ITEM_CHANCES[clusters, None], (len(clusters), 6)), columns=list(ITEMS))


def true_order(fit):
    """The fitted clusters of `overlapping_items`, in the order of the true ones."""
    return fit.profiles().iloc[:, :2].mean().to_numpy().argsort().tolist()


def covers(rows, truth):
    return float(((rows["lower"] < truth) & (truth < rows["upper"])).mean())
