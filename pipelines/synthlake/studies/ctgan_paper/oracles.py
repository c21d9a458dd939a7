"""Simulated tables, scored by likelihood.

L_syn is the synthetic rows' likelihood under the oracle that made the real ones. L_test is the
test rows' likelihood under an oracle of the same form refitted to the synthetic rows.
"""

import gzip
import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from synthlake.lakehouse.session import require

VARIANCE = 0.05  # of each Gaussian, along each axis
FLOOR = 1e-8  # added to a row's probability; the paper's Identity figures imply it
MIXTURES = ("grid", "gridr", "ring")
NETWORKS = ("asia", "alarm", "child", "insurance")


@dataclass(frozen=True)
class Mixture:
    """Equally likely Gaussians in the plane."""

    means: np.ndarray

    @staticmethod
    def named(name: str) -> "Mixture":
        """A ring of 8, a grid of 25, or that grid with each mean moved at random."""
        if name == "ring":
            angles = np.arange(8) * np.pi / 4
            return Mixture(np.column_stack([np.cos(angles), np.sin(angles)]))
        grid = np.array(list(itertools.product(range(-4, 5, 2), repeat=2)), float)
        return Mixture(
            grid + (name == "gridr") * np.random.default_rng(0).uniform(-0.5, 0.5, grid.shape)
        )

    def sample(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Points, in the columns `x` and `y`."""
        return pd.DataFrame(
            rng.normal(rng.choice(self.means, rows), VARIANCE**0.5), columns=["x", "y"]
        )

    def score(self, synthetic: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
        """L_syn and L_test."""
        gaps = ((synthetic.to_numpy()[:, None] - self.means) ** 2).sum(2)
        own = logsumexp(-gaps / (2 * VARIANCE), 1) - np.log(2 * np.pi * VARIANCE * len(self.means))
        refitted = GaussianMixture(
            len(self.means), covariance_type="diag", n_init=3, random_state=0
        )
        return {"l_syn": own.mean(), "l_test": refitted.fit(synthetic).score(test)}


@dataclass(frozen=True)
class Network:
    """A Bayesian network, with parents first. A table's axes are the parents, then the node."""

    states: dict[str, list[str]]
    parents: dict[str, list[str]]
    tables: dict[str, np.ndarray]

    @staticmethod
    def read(path: Path) -> "Network":
        """From a gzipped BIF file."""
        require("pgmpy", extra="benchmark")
        import networkx
        from pgmpy.readwrite import BIFReader

        model = BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
        nodes = {name: model.get_cpds(name) for name in networkx.topological_sort(model)}
        return Network(
            {name: node.state_names[name] for name, node in nodes.items()},
            {name: node.variables[1:] for name, node in nodes.items()},
            {name: np.moveaxis(node.values, 0, -1) for name, node in nodes.items()},
        )

    def sample(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Rows of state names, by ancestral sampling."""
        codes: dict[str, np.ndarray] = {}
        for name, table in self.tables.items():
            ends = table[tuple(codes[parent] for parent in self.parents[name])].cumsum(-1)
            codes[name] = (ends[..., :-1] < rng.random((rows, 1))).sum(1)
        # Sorted by name, so that no method is handed the causal order.
        return pd.DataFrame(
            {name: np.take(self.states[name], codes[name]) for name in sorted(codes)}
        )

    def score(self, synthetic: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
        """L_syn and L_test."""
        tables = {}
        for name, (cells, known) in self._cells(synthetic).items():
            counts = np.full(self.tables[name].shape, 1e-9)
            np.add.at(counts, cells, known)
            tables[name] = counts / counts.sum(-1, keepdims=True)
        return {
            "l_syn": self._likelihood(synthetic),
            "l_test": replace(self, tables=tables)._likelihood(test),
        }

    def _cells(self, rows: pd.DataFrame) -> dict[str, tuple[tuple[np.ndarray, ...], np.ndarray]]:
        """Per node, each row's place in its table, and whether the oracle knows those labels."""
        codes = {
            name: pd.Index(states).get_indexer(rows[name]) for name, states in self.states.items()
        }
        cells = {name: tuple(codes[n] for n in (*self.parents[name], name)) for name in codes}
        return {name: (found, np.min(found, axis=0) >= 0) for name, found in cells.items()}

    def _likelihood(self, rows: pd.DataFrame) -> float:
        chances = [
            self.tables[name][cells] * known for name, (cells, known) in self._cells(rows).items()
        ]
        return float(np.log(np.prod(chances, axis=0) + FLOOR).mean())
