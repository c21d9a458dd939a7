"""DECAF (van Breugel et al. 2021): each column is generated from its parents in a causal graph,
and the edges that would make the target unfair are cut when sampling.

The generators learn by likelihood, where the paper has them play against one discriminator.
"""

from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Literal

import numpy as np

from synthlake.contract import Job, Request, Traits, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.errors import ConfigError, suggest
from synthlake.methods import autoregressive
from synthlake.methods.autoregressive.options import Structure

Graph = dict[str, set[str]]  # each column's parents


@dataclass(frozen=True)
class Options(autoregressive.Options):
    """The autoregressive network's options, the causal graph and the kind of fairness."""

    graph: dict[str, list[str]] = field(default_factory=dict)  # each column's parents
    protected: str | None = None
    fairness: Literal["none", "unawareness", "parity", "conditional"] | None = None
    allowed: list[str] = field(default_factory=list)  # may explain a gap, under "conditional"


def check(options: Options, names: list[str], target: str | None) -> None:
    """Raise ConfigError for an unknown column, a cycle, or fairness that the graph cannot give."""
    named = {*options.graph, *(p for ps in options.graph.values() for p in ps), *options.allowed}
    for name in sorted(named | {options.protected or names[0]}):
        if name not in names:
            raise ConfigError(
                f"DECAF's options name {name!r}, which is no column. {suggest(name, names)}"
            )
    cut_parents(options, complete(options, names, target), target)


TRAITS = Traits(
    private=False,
    learns_laws=False,
    trains="on devices",
    sampling_options=("fairness", "protected", "allowed"),
    check=check,
)


def complete(options: Options, names: list[str], target: str | None) -> Graph:
    """The graph of all columns, in causal order.

    A column that the user's graph leaves out follows all before it but the target.
    """
    try:
        order = list(TopologicalSorter(options.graph).static_order())
    except CycleError as error:
        raise ConfigError(
            f"The graph has a cycle: {' → '.join(error.args[1])}. Remove an edge."
        ) from None
    graph = {name: set(options.graph.get(name, ())) for name in order}
    for name in sorted(set(names) - set(graph), key=lambda n: (n == target, names.index(n))):
        graph[name] = set(graph) - {target}
    return graph


def cut_parents(options: Options, graph: Graph, target: str | None) -> set[str]:
    """The parents that the target must not follow. Naming a protected column asks for parity."""
    protected = options.protected
    fairness = options.fairness or ("parity" if protected else "none")
    if fairness == "none":
        return set()
    if not protected or not target or protected == target:
        raise ConfigError("Fair sampling needs a target, and another column as `protected`.")
    if children := [name for name, parents in graph.items() if target in parents]:
        raise ConfigError(
            f"The target {target!r} is a parent of {children}, which would give its groups away "
            "again. Remove those edges."
        )
    if (fairness == "conditional") != bool(options.allowed) or protected in options.allowed:
        raise ConfigError("'conditional' fairness, and only it, needs other columns as `allowed`.")
    if fairness == "unawareness":
        return graph[target] & {protected}
    given = set(options.allowed)
    return {p for p in graph[target] - given if connected(graph, p, protected, given)}


def connected(graph: Graph, one: str, other: str, given: set[str]) -> bool:
    """Whether two columns are d-connected, given some others.

    That is a path that avoids `given` in the moral graph of all their ancestors. Methods need only
    torch and NumPy, so NetworkX serves as the test's oracle instead.
    """
    kept = {one, other, *given}
    for name in reversed(graph):
        kept |= graph[name] if name in kept else set()
    families = [({name} | graph[name]) - given for name in kept]
    reached = {one}
    while joining := [family for family in families if family & reached and family - reached]:
        reached = reached.union(*joining)
    return other in reached


def _structure(options: Options, layout: Layout) -> tuple[Structure, np.ndarray]:
    """By feature, since a timestamp has two; and which edges are cut."""
    names = list(layout.names)
    target = None if layout.target is None else names[layout.target]
    graph = complete(options, list(dict.fromkeys(names)), target)
    order = np.argsort([list(graph).index(name) for name in names], kind="stable")
    made, unfair = [names[feature] for feature in order], cut_parents(options, graph, target)
    parents = np.tril([[p in graph[child] or p == child for p in made] for child in made], -1)
    cut = np.array([[child == target and p in unfair for p in made] for child in made])
    return Structure(order, parents), cut


def fit(job: Job, options: Options) -> Weights:
    """Train on the whole graph, with no edge cut. Returns the network's weights."""
    from synthlake.methods.autoregressive import network

    loop = partial(network.train, options, _structure(options, job.layout)[0])
    return job.train(loop, options.steps * options.batch)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Draw the requested rows with the unfair edges cut."""
    from synthlake.methods.autoregressive import network

    return network.sample(weights, options, request, *_structure(options, request.layout))
