"""A fit in words, for a paper's methods section."""

import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import numpy as np

from mixtab.display.wording import counted, printable
from mixtab.errors import joined
from mixtab.families import Prior
from mixtab.model.columns import ColumnPart
from mixtab.model.membership import Covariates
from mixtab.results.fit import FitResult

_MOST_NAMED = 8


def methods_paragraph(fit: FitResult) -> str:
    parts = (_model, _rows, _priors, _estimation, _convergence, _closing)
    return printable(" ".join(sentence for part in parts for sentence in part(fit)))


def _joined(items: Iterable[object], most: int = 100) -> str:
    texts = list(map(str, items))
    texts = texts if len(texts) <= most else [*texts[: most - 1], f"{len(texts) - most + 1:,} others"]
    return joined(texts)


def _model(fit: FitResult) -> Iterator[str]:
    model, by_family = fit.posterior.model, defaultdict[str, list[str]](list)
    for part in model.columns.values():
        by_family[part.family.name].extend(source.name for source in part.column.modelled)
    families = _joined(
        f"{family.replace('_', ' ')} ({_joined(names, _MOST_NAMED)})" for family, names in by_family.items()
    )
    kind = "latent class model" if all(column.levels for column in model.encoding.columns) else "finite mixture model"
    yield (
        f"We fitted a {kind} with {counted(model.k, 'cluster')} and {counted(model.size, 'free parameter')} to "
        f"{counted(sum(map(len, by_family.values())), 'variable')}, distributed within a cluster as {families}."
    )
    parts = model.columns.values()
    exceptions = [_dependence(part) for part in parts if part.parents]
    exceptions += [
        f"the variables of {part.name} were modelled jointly" for part in parts if len(part.column.modelled) > 1
    ]
    yield "Variables were independent given the cluster" + (
        f", except that {_joined(exceptions, 2 * _MOST_NAMED)}." if exceptions else "."
    )
    if shared := [
        name if own is True else f"{_joined(own)} of {name}"
        for name, part in model.columns.items()
        if (own := part.family.options.get("shared"))
    ]:
        yield f"Parameters were held equal across clusters for {_joined(shared, _MOST_NAMED)}."
    if censored := [part.name for part in parts if part.family.options.get("censored")]:
        yield f"Values at the limits of {_joined(censored, _MOST_NAMED)} were treated as censored."
    if model.covariates:
        rule = "a multinomial logit" if isinstance(model.membership, Covariates) else type(model.membership).__name__
        yield f"Membership depended on {_joined(c.name for c in model.covariates)} through {rule}, in the same step."
    choices = {"related": "the regressions among variables", "select": "the variables that separate clusters"}
    if searched := [choices[name] for name in fit.posterior.model.searched]:
        yield f"BIC was used to choose {_joined(searched)} from the same data; intervals do not allow for that choice."


def _dependence(part: ColumnPart) -> str:
    slopes = " (with slopes for each cluster)" * (part.family.options.get("slopes") == "each")
    return f"{part.name} was regressed on {_joined(parent.name for parent in part.parents)}{slopes}"


def _rows(fit: FitResult) -> Iterator[str]:
    encoding, data = fit.posterior.model.encoding, fit.posterior.data
    used = data.informative[data.places] & (data.row_weights > 0)
    units = f" of {counted(len(data.table.first_rows), 'unit')} ({encoding.unit}), each in one cluster" * bool(
        encoding.unit
    )
    unused = f"; {counted((~used).sum(), 'further row')} had no value or no weight" * (not used.all())
    if totals := fit.posterior.totals:
        sample = f"a random sample of about {counted(used.sum(), 'row')}{units}"
        yield f"The data were {counted(totals.n_rows, 'row')}; the model's form and starting values came from {sample}."
    else:
        yield f"The data were {counted(used.sum(), 'row')}{units}{unused}."
    if encoding.weights and data.weights_are == "counts":
        yield f"Rows were weighted by their frequencies ({encoding.weights.name}), {fit.n_observations:,.0f} in all."
    elif encoding.weights:
        yield f"Sampling weights ({encoding.weights.name}), scaled to average 1, entered a pseudo-likelihood."
    if encoding.labels:
        known = (~np.isnan(data.distinct.labels[data.places]) & used).sum()
        yield f"The cluster of {counted(known, 'row')} was known ({encoding.labels.name})."
    whole = encoding.with_wild(data.table)
    missing = np.column_stack([np.isnan(c) for name, c in encoding.cells(whole).items() if name not in whole.inputs])
    share = np.average(missing.mean(1), weights=whole.weights)
    yield (
        f"Missing values ({share:.2%} of the cells) were left out of the likelihood, which assumes that they are "
        "missing at random."
        if share
        else "No clustered value was missing."
    )
    if lacking := [name for name, values in whole.inputs.items() if np.isnan(values).any()]:
        yield f"Missing values of {_joined(lacking)} counted as their means."
    if wild := fit.diagnostics.wild:
        columns = _joined(dict.fromkeys(column for column, _, _ in wild), _MOST_NAMED)
        yield f"We set aside {counted(len(wild), 'extreme value')} of {columns}."


def _priors(fit: FitResult) -> Iterator[str]:
    if fit.method == "em":
        return
    model, kinds, priors = fit.posterior.model, defaultdict(list), defaultdict(list)
    for part in model.columns.values():
        for name, variable in model.by_column[part.name].items():
            kind = (
                f"{name} of {part.name}"
                if name in part.family.priors
                else f"{part.family.name.replace('_', ' ')} {name}"
            )
            kinds[kind].append(variable.parameter.prior)
    for kind, found in kinds.items():
        spelt = set(map(_spelt, found))
        priors[spelt.pop() if len(spelt) == 1 else found[0].name].append(kind)
    stated = "; ".join(f"{prior} for {_joined(what, _MOST_NAMED)}" for prior, what in priors.items())
    coefficients = ", standardised coefficients a zero-sum Normal(0, 2)" * isinstance(model.membership, Covariates)
    yield f"The shares had a Dirichlet({model.concentration:g}) prior{coefficients}; the other priors were {stated}."
    if not all("(" in prior for prior in priors):
        yield "Those without arguments here were weakly informative and scaled to each variable."


def _spelt(prior: Prior) -> str:
    """With its arguments, if each is a single number."""
    if len(prior.arrays) < len(prior.arguments) or any(value.ndim for value in prior.arrays.values()):
        return prior.name
    return f"{prior.name}({', '.join(f'{name}={value:.4g}' for name, value in prior.arrays.items())})"


def _estimation(fit: FitResult) -> Iterator[str]:
    draws, data = fit.posterior.draws, fit.posterior.data
    history, (chains, length, _) = draws.history, draws.points.shape
    if history.search and fit.k > 1:
        yield (
            f"Modes were sought by accelerated EM from {counted(history.search.starts, 'start')} with split-and-merge "
            f"moves; {history.search.starts_at_best} reached the chosen one."
        )
    if fit.method == "em":
        yield f"Estimates are by maximum likelihood (log-likelihood {fit.max_log_likelihood:,.2f})."
    elif fit.method == "advi":
        rank = {"full": "full-rank ", "mean-field": "mean-field "}[history.advi.rank] if history.advi else ""
        yield f"The posterior was approximated by {rank}ADVI, with {counted(length, 'draw')}."
    else:
        run = history.nuts[-1] if history.nuts else None
        details = f" after {run.tune:,} of warm-up" + f", keeping one in {run.thin}" * (run.thin > 1) if run else ""
        yield (
            f"The posterior was sampled by NUTS in {counted(chains, 'chain')} of {counted(length, 'draw')}{details}"
            f"{f', at attempt {len(history.nuts)}' * (len(history.nuts) > 1)}, and clusters were relabelled by "
            "Stephens' method."
        )
    if not data.sampling.is_simple:
        design = data.design
        named = [f"strata ({design.strata_column})"] * bool(design.strata_column) if design else []
        named += [f"primary sampling units ({design.psu_column})"] * bool(design.psu_column) if design else []
        weights = ["weights"] * bool(fit.posterior.model.encoding.weights)
        yield f"Intervals allow for the {_joined(weights + named)} by a sandwich estimate of the covariance."
    elif fit.method == "em":
        yield "Standard errors come from the observed information."


def _convergence(fit: FitResult) -> Iterator[str]:
    found = fit.diagnostics
    figures = {
        "nuts": f" (largest R-hat {found.max_rhat:.3f}, smallest bulk ESS {found.min_ess:,.0f}, smallest tail ESS "
        f"{found.min_tail_ess:,.0f}, {counted(found.divergences, 'divergence')})",
        "advi": f" (Pareto k {found.pareto_k:.2f})" if found.pareto_k is not None else "",
        "em": "",
    }[fit.method]
    outcome = "converged" if found.converged else "did not converge"
    yield f"The fit {outcome}{figures}{''.join(f'; {caveat}' for caveat in found.caveats)}."


def _closing(fit: FitResult) -> Iterator[str]:
    yield fit.comparison or "The number of clusters was set in advance."
    libraries = ["mixtab", "PyMC", *["nutpie"] * bool(fit.posterior.draws.history.nuts)]
    versions = _joined(f"{name} {version(name)}" for name in libraries)
    yield f"We used {versions} on Python {platform.python_version()}, with seed {fit.seed}."
