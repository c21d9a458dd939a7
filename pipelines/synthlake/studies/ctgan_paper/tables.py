"""The paper's tables, in Markdown, with its figures in brackets beside ours."""

from collections.abc import Iterable, Mapping

import numpy as np

from synthlake.studies.ctgan_paper.entries import ABLATIONS, REFERENCE
from synthlake.studies.ctgan_paper.oracles import MIXTURES, NETWORKS

# Xu et al. 2019, Table 6, for Identity, PrivBN, TVAE and CTGAN: L_test, or the real table's score.
PAPER = {
    "grid": (-3.06, -21.67, -11.26, -3.69),
    "gridr": (-3.07, -13.88, -3.20, -4.31),
    "ring": (-1.70, -1.71, -1.79, -2.19),
    "asia": (-2.24, -2.24, -2.27, -2.31),
    "alarm": (-10.3, -10.9, -10.7, -12.6),
    "child": (-12.0, -12.2, -12.3, -12.7),
    "insurance": (-12.9, -13.6, -14.2, -14.8),
    "adult": (0.669, 0.414, 0.626, 0.601),
    "census": (0.494, 0.121, 0.377, 0.391),
    "credit": (0.720, 0.185, 0.098, 0.672),
    "covertype": (0.652, 0.270, 0.433, 0.324),
    "intrusion": (0.862, 0.384, 0.511, 0.528),
    "mnist12": (0.886, 0.117, 0.793, 0.394),
    "mnist28": (0.916, 0.081, 0.794, 0.371),
    "news": (0.14, -4.49, -0.20, -0.43),
}
PAPER_METHODS = ("identity", "privbn", "tvae", "ctgan")
# Its Table 3, in points, in the order of ABLATIONS after the reference.
PAPER_ABLATIONS = (-4.1, -8.6, -25.7, -17.8, -36.5, -6.5, 1.75, -5.2)

Results = Mapping[tuple[str, str], Mapping[str, float]]  # by table and method


def tables(results: Results, caveats: Mapping[str, str]) -> dict[str, str]:
    """Each table that has a result, by its title. `caveats` go beside the datasets' names."""
    names = list(dict.fromkeys(name for name, _ in results))
    compared = list(dict.fromkeys(method for _, method in results if method not in ABLATIONS))
    metric = {name: list(found)[-1] for (name, _), found in results.items() if found}
    simulated = [name for name in names if name in MIXTURES + NETWORKS]
    real = [name for name in names if name not in simulated]

    def cell(name: str, method: str, key: str, with_paper: bool) -> str:
        if key not in results.get((name, method), {}):
            return "failed" if (name, method) in results else ""
        text = f"{results[name, method][key]:.{2 if name in simulated else 3}f}"
        known = with_paper and name in PAPER and method in PAPER_METHODS
        return text + (f" ({PAPER[name][PAPER_METHODS.index(method)]:g})" if known else "")

    def rows(chosen: list[str], key: str | None) -> Iterable[list[str]]:
        for name in chosen:
            about = ", ".join(filter(None, (None if key else metric.get(name), caveats.get(name))))
            cells = [
                cell(name, method, key or metric.get(name, ""), key != "l_syn")
                for method in compared
            ]
            yield [f"{name} ({about})" if about else name, *cells]

    def means(title: str, chosen: Iterable[str], key: str | None) -> list[str]:
        figures = [
            [results.get((n, m), {}).get(key or metric[n]) for n in chosen if n in metric]
            for m in compared
        ]
        return [title, *(f"{np.mean(f):.3f}" if f and None not in f else "" for f in figures)]  # type: ignore[arg-type]

    found = {}
    if compared:
        groups = [
            *(
                means(f"{title}, {key}", chosen, key)
                for title, chosen in (("Mixtures", MIXTURES), ("Networks", NETWORKS))
                for key in ("l_syn", "l_test")
            ),
            means("Classification", [n for n in real if metric.get(n) != "r2"], None),
            means("Regression", [n for n in real if metric.get(n) == "r2"], None),
        ]
        for title, body in {
            "L_syn": rows(simulated, "l_syn"),
            "L_test": rows(simulated, "l_test"),
            "Real": rows(real, None),
            "Means": (row for row in groups if any(row[1:])),
        }.items():
            found[title] = _markdown([title, *compared], list(body))
    found["Ablations"] = _markdown(
        ["Ablation", "Change, in points", "Tables"], list(_ablations(results, real, metric))
    )
    return {title: text for title, text in found.items() if text}


def _ablations(
    results: Results, names: list[str], metric: Mapping[str, str]
) -> Iterable[list[str]]:
    for ablation, paper in zip(list(ABLATIONS)[1:], PAPER_ABLATIONS, strict=True):
        both = [n for n in names if results.get((n, ablation)) and results.get((n, REFERENCE))]
        changes = [results[n, ablation][metric[n]] - results[n, REFERENCE][metric[n]] for n in both]
        if changes:
            yield [ablation, f"{100 * np.mean(changes):+.1f} ({paper:+g})", str(len(changes))]


def _markdown(head: list[str], body: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    rows = [head, ["-" * width for width in widths], *body] if body else []
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
