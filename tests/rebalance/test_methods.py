"""The property that defines each method."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import BorderlineSMOTE
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification

import synthlake
from synthlake.distance import neighbours
from synthlake.rebalance import Resampler, oversampling

RNG = np.random.default_rng(0)


def table(common, rare):
    return pd.DataFrame(np.vstack([common, rare])).assign(
        y=np.repeat([0, 1], [len(common), len(rare)])
    )


OVERLAPPING = table(RNG.normal(0, 1, (3000, 2)), RNG.normal(1.5, 0.8, (150, 2)))
BLOBS = table(
    RNG.normal(0, 1, (2000, 2)),
    np.vstack([RNG.normal([3, 0], 0.2, (40, 2)), RNG.normal([8, 8], 0.2, (40, 2)), [[0.1, 0.1]]]),
)


class Grown:
    def __init__(self, rows, method, **settings):
        made = synthlake.resample(rows, "y", method, scale=False, mark=True, **settings)
        new = made[made["is_synthetic"]]
        self.real, self.y = rows.drop(columns="y").to_numpy(), rows["y"].to_numpy()
        self.new, self.seeds = new[rows.columns[:-1]].to_numpy(), new["seed_id"].to_numpy(int)
        self.partners, self.made = new["partner_id"].to_numpy(int, na_value=-1), new
        self.children = np.bincount(self.seeds, minlength=len(rows))[self.y == 1]

    def alike(self, k):
        order = cdist(self.real, self.real).argsort(1)[:, 1 : k + 1]
        return (self.y[order] == 1).sum(1)

    @property
    def gaps(self):
        start, line = self.real[self.seeds], self.real[self.partners] - self.real[self.seeds]
        gaps = ((self.new - start) * line).sum(1) / (line**2).sum(1).clip(1e-30)
        np.testing.assert_allclose(self.new, start + gaps[:, None] * line, atol=1e-9)
        return gaps


def test_random_repeats_each_row_about_equally():
    grown = Grown(OVERLAPPING, "random")
    assert (grown.new == grown.real[grown.seeds]).all()
    assert np.ptp(grown.children) <= 2


def test_smote_lies_anywhere_on_lines_to_the_k_nearest():
    grown = Grown(OVERLAPPING, "smote", k=3)
    nearest = 3000 + cdist(grown.real[grown.seeds], grown.real[3000:]).argsort(1)[:, 1:4]
    assert (nearest == grown.partners[:, None]).mean(0) == pytest.approx([1 / 3] * 3, abs=0.02)
    assert np.quantile(grown.gaps, [0, 0.25, 0.75, 1]) == pytest.approx(
        [0, 0.25, 0.75, 1], abs=0.03
    )


def test_smote_takes_labels_from_the_nearer_parent():
    rows = OVERLAPPING.assign(kind=np.resize(["a", "b"], len(OVERLAPPING)))
    rows[[0, 1]] *= 100  # so that the label hardly counts in who is a neighbour
    new = synthlake.resample(rows, "y", scale=False, mark=True).query("is_synthetic")
    seeds, partners = (rows.iloc[new[name]] for name in ("seed_id", "partner_id"))
    to_seed, to_partner = (np.abs(new[0].to_numpy() - end[0]) for end in (seeds, partners))
    nearer = np.where(to_seed.to_numpy() < to_partner.to_numpy(), seeds["kind"], partners["kind"])
    assert new["kind"].tolist() == nearer.tolist() != seeds["kind"].tolist()


def test_in_a_table_of_labels_alone_each_comes_from_either_parent():
    rows = pd.DataFrame(np.random.default_rng(0).choice(["a", "b"], (1100, 20)))
    made = synthlake.resample(rows.assign(y=rows.index < 50), "y", mark=True)
    new = made[made["is_synthetic"]]
    like_seed, like_partner = (
        new[rows.columns].to_numpy() == rows.to_numpy()[new[name].to_numpy(int)]
        for name in ("seed_id", "partner_id")
    )
    assert (like_seed | like_partner).all()
    assert (~like_seed.all(1) & ~like_partner.all(1)).mean() > 0.5


def test_a_number_that_is_said_to_be_a_code_is_never_interpolated():
    rows = OVERLAPPING.rename(columns=str).assign(branch=np.resize([10, 20], len(OVERLAPPING)))
    rows[["0", "1"]] *= 100  # so that the branch hardly counts in who is a neighbour
    plain, coded = (
        set(synthlake.resample(rows, "y", scale=False, categorical=codes)["branch"])
        for codes in ([], ["branch"])
    )
    assert coded == {10, 20} < plain


@pytest.mark.parametrize("method", ["smote", "random_under"])
def test_the_seed_decides_the_rows(method):
    first, again, other = (synthlake.resample(OVERLAPPING, "y", method, seed=s) for s in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_each_chunk_of_new_rows_has_draws_of_its_own(monkeypatch):
    monkeypatch.setattr(oversampling, "CHUNK_ROWS", 500)
    gaps = Grown(OVERLAPPING, "smote").gaps
    assert abs(np.corrcoef(gaps[:500], gaps[500:1000])[0, 1]) < 0.2


def test_borderline_seeds_are_imbalanced_learns_rows_in_danger():
    grown, oracle = Grown(OVERLAPPING, "borderline_smote"), BorderlineSMOTE(random_state=0)
    oracle.fit_resample(grown.real, grown.y)
    assert np.unique(grown.seeds).tolist() == oracle.in_danger_indices[1].tolist()


def test_adasyn_seeds_in_proportion_to_the_majority_around():
    grown = Grown(OVERLAPPING, "adasyn")
    hard = 5 - grown.alike(5)[3000:]
    assert grown.children == pytest.approx(hard / hard.sum() * 2850, abs=2)


def test_safe_level_keeps_to_the_safer_end():
    grown = Grown(OVERLAPPING, "safe_level_smote")
    own, theirs = grown.alike(5)[grown.seeds], grown.alike(5)[grown.partners]
    assert (own + theirs).all()
    from_safer = np.where(own >= theirs, grown.gaps, 1 - grown.gaps)
    assert (from_safer <= np.minimum(own, theirs) / np.maximum(own, theirs) + 1e-9).all()
    assert from_safer.min() >= -1e-9  # and never past it
    assert grown.gaps[own == theirs].mean() == pytest.approx(0.5, abs=0.05)


def test_dbsmote_leads_to_the_centres_of_dbscans_clusters():
    grown = Grown(BLOBS, "dbsmote")
    rare = grown.real[2000:]
    radius = np.quantile(np.sort(cdist(rare, rare))[:, 5], 0.75)
    cluster = DBSCAN(radius + 1e-12, min_samples=6).fit_predict(rare)
    assert (cluster[grown.seeds - 2000] == cluster[grown.partners - 2000]).all()
    assert not grown.children[cluster < 0].any()
    (centre,) = set(grown.partners[grown.partners < 2040]) - set(grown.seeds)
    assert centre - 2000 == cdist(rare, [rare[cluster == cluster[centre - 2000]].mean(0)]).argmin()


def test_dbsmote_gives_each_row_one_share_spread_evenly_along_its_path():
    grown = Grown(BLOBS, "dbsmote")
    inward, use = dict(zip(grown.seeds, grown.partners, strict=True)), np.zeros(len(BLOBS))
    for row in inward:
        path = [row]
        while inward[path[-1]] in inward:
            path.append(inward[path[-1]])
        use[path] += 1 / len(path)
    assert grown.children == pytest.approx(use[2000:] / use.sum() * len(grown.new), abs=2)


def test_ahc_starts_with_the_centroid_of_every_cluster():
    grown = Grown(BLOBS, "ahc")
    rare, centroids = grown.real[2000:], []
    for linkage in ("single", "complete"):
        _, nodes = hierarchy.to_tree(hierarchy.linkage(rare, linkage), rd=True)
        centroids += [rare[node.pre_order()].mean(0) for node in nodes[len(rare) :]]
    np.testing.assert_allclose(np.sort(grown.new[:160], 0), np.sort(centroids, 0), atol=1e-9)


def test_ahc_does_not_repeat_the_centroids_once_they_run_out():
    new = Grown(BLOBS, "ahc").new
    assert cdist(new[160:], new[:160]).min() > 1e-9


def test_rose_adds_noise_of_silvermans_bandwidth():
    grown = Grown(OVERLAPPING, "rose")
    width = grown.real[3000:].std(0) * (4 / (4 * 150)) ** (1 / 6)
    assert (grown.new - grown.real[grown.seeds]).std(0) == pytest.approx(width, rel=0.07)


def test_mwmote_favours_the_border_drops_noise_and_keeps_within_clusters():
    grown = Grown(BLOBS, "mwmote")
    assert grown.children[-1] == 0
    assert grown.children[:40].sum() > 5 * grown.children[40:].sum()
    assert ((grown.seeds < 2040) == (grown.partners < 2040)).all()
    assert 0 <= grown.gaps.min() < grown.gaps.max() <= 1


def test_mwmote_weighs_a_seed_by_closeness_times_density():
    grown = Grown(BLOBS, "mwmote")
    common, rare, weights = grown.real[:2000], grown.real[2000:], np.zeros(81)
    is_noise = grown.alike(5)[2000:] == 0
    border = np.unique(cdist(rare[~is_noise], common).argsort(1)[:, :3])
    for distances in cdist(common[border], rare):
        nearer_half = distances.argsort()[:40]
        closeness = np.minimum(2 / distances[nearer_half], 5)
        density = closeness / closeness.sum()
        weights[nearer_half] += closeness * density
    weights[is_noise] = 0
    assert grown.children == pytest.approx(weights / weights.sum() * len(grown.new), abs=2)


def test_mdo_seeds_in_proportion_to_the_neighbours_of_their_own_class():
    grown = Grown(OVERLAPPING, "mdo")
    alike = grown.alike(10)[3000:]
    weights = np.where(alike >= 5, alike, 0)
    assert grown.children == pytest.approx(weights / weights.sum() * 2850, abs=2)


def test_mdo_keeps_the_seeds_mahalanobis_distance():
    grown = Grown(OVERLAPPING, "mdo")
    safe = grown.real[3000:][grown.alike(10)[3000:] >= 5]
    assert np.count_nonzero(grown.children) == len(safe)
    made, seeds = (
        cdist(rows, [safe.mean(0)], "mahalanobis", VI=np.linalg.inv(np.cov(safe.T)))
        for rows in (grown.new, grown.real[grown.seeds])
    )
    assert np.isclose(made, seeds).mean() > 0.9  # the rest were held to the class's range
    assert np.linalg.norm(grown.new - grown.real[grown.seeds], axis=1).mean() > 0.5


@pytest.mark.parametrize("shape", [(4, 2, 1), (30, 3, 1), (30, 2, 1e5)], ids=str)
@pytest.mark.parametrize(
    ("name", "oracle"), [("enn", EditedNearestNeighbours), ("tomek", TomekLinks)]
)
def test_cleaning_removes_the_same_rows_as_imbalanced_learn(name, oracle, shape):
    width, classes, stretch = shape
    X, y = make_classification(
        1500,
        width,
        n_informative=4,
        n_redundant=0,
        n_classes=classes,
        weights=[0.7, 0.2][: classes - 1],
        random_state=0,
    )
    X[:, 0] *= stretch
    rows = pd.DataFrame(X).assign(y=y)
    kept = synthlake.resample(rows, "y", name, scale=False, mark=True)["row_id"]
    assert len(rows) > len(kept)
    assert sorted(kept) == indices(oracle(), X, y)

    grown = synthlake.resample(rows, "y", "smote", scale=False)
    cleaned = synthlake.resample(rows, "y", f"smote_{name}", scale=False)
    expected = indices(oracle(sampling_strategy="all"), grown.iloc[:, :-1], grown["y"])
    pd.testing.assert_frame_equal(cleaned, grown.iloc[expected].reset_index(drop=True))


def indices(sampler, X, y):
    sampler.fit_resample(np.asarray(X), y)
    return sorted(sampler.sample_indices_)


def test_cluster_undersampling_keeps_each_regions_share_more_exactly_than_chance():
    regions = np.repeat(np.arange(10) * 100.0, 300)[:, None] + RNG.normal(0, 1, (3000, 2))
    rows, spreads = table(regions, RNG.normal(0, 1, (100, 2))), []
    for method in ("cluster_under", "random_under"):
        kept = synthlake.resample(rows, "y", method, mark=True).query("y == 0")["row_id"]
        assert len(kept) == kept.nunique() == 100
        spreads.append(np.ptp(np.bincount(kept // 300)))
    assert spreads[0] <= 2 < spreads[1]


def test_smoter_grows_each_rare_end_and_weighs_targets_by_inverse_distance():
    x = RNG.normal(0, 1, (1000, 2))
    grown = Grown(pd.DataFrame(x).assign(y=x.sum(1) ** 3), "smoter", rare_below=-20, rare_above=10)
    usual = ((grown.y >= -20) & (grown.y <= 10)).sum()
    every = np.r_[grown.y, grown.made["y"]]
    assert (every < -20).sum() == (every > 10).sum() == usual
    ends = np.array([grown.seeds, grown.partners])
    weights = 1 / np.linalg.norm(grown.real[ends] - grown.new, axis=2)
    np.testing.assert_allclose(grown.made["y"], np.average(grown.y[ends], 0, weights))


def test_smoter_takes_a_target_at_a_threshold_for_usual():
    rows = pd.DataFrame({"x": np.arange(120.0), "y": np.repeat([0, 1, 2, 3], [10, 50, 50, 10])})
    made = synthlake.resample(rows, "y", "smoter", rare_below=1, rare_above=2)
    assert np.bincount(made["y"]).tolist() == [100, 50, 50, 100]


def test_smoter_on_a_time_series_keeps_within_a_run_and_prefers_the_recent():
    rare = np.isin(np.arange(300) // 5, [10, 40])
    rows = pd.DataFrame(
        {"x": RNG.random(300), "day": pd.date_range("2020", periods=300), "y": rare + 0.0}
    )
    new = synthlake.resample(
        rows.iloc[::-1], "y", "smoter", rare_above=0.5, time="day", mark=True
    ).query("is_synthetic")
    seeds, partners = (299 - new[name].to_numpy(int) for name in ("seed_id", "partner_id"))
    assert (partners == np.where(seeds % 5 == 4, seeds - 1, seeds // 5 * 5 + 4)).all()
    assert set((new["day"] - rows["day"][0]).dt.days // 5) == {10, 40}


def test_scaling_keeps_a_large_unit_from_deciding_alone():
    rare = np.column_stack([np.repeat([0, 1], 30), RNG.normal(0, 1e4, 60)])
    rows = table(RNG.normal(0, 1, (600, 2)), rare)
    between = [
        synthlake.resample(rows, "y", scale=scale)[0][660:].between(0.01, 0.99).mean()
        for scale in (True, False)
    ]
    assert between[0] < 0.05 < 0.3 < between[1]


@given(
    st.sampled_from([1, 3, 20, 60]),
    st.integers(1, 6),
    st.sampled_from([1e-3, 1, 1e7]),
    st.booleans(),
)
def test_the_neighbour_search_is_exact(width, k, stretch, ties):
    points = np.random.default_rng(width).normal(50, 1, (500, width))
    points = (points.round() if ties else points) * np.r_[stretch, np.ones(width - 1)]
    distances, found = neighbours.knn_within(points, k)
    exact = cdist(points, points) + np.diag(np.full(500, np.inf))
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, found, 1))


def test_many_equal_rows_are_found_as_each_others_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "MANY_PAIRS", 0)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 12))[rng.zipf(1.5, 4000).clip(max=399)]
    distances, found = neighbours.knn_within(points, 4)
    exact = cdist(points, points) + np.diag(np.full(4000, np.inf))
    np.testing.assert_allclose(distances, np.sort(exact)[:, :4])
    np.testing.assert_allclose(distances, np.take_along_axis(exact, found, 1))
    assert all(len(set(row)) == 4 for row in found)


@given(st.integers(0, 30), st.integers(0, 100))
def test_the_search_is_exact_where_all_queries_agree_on_some_axes(agreed, seed):
    rng = np.random.default_rng(seed)
    among, queries = rng.normal(size=(600, 30)), rng.normal(size=(200, 30))
    queries[:, rng.permutation(30)[:agreed]] = rng.normal(size=agreed)
    distances, _ = neighbours.knn(among, queries, 3)
    np.testing.assert_allclose(distances, np.sort(cdist(queries, among))[:, :3], rtol=1e-5)


@given(st.integers(1, 80), st.integers(0, 100))
def test_copies_are_counted_in_a_table_of_any_width(width, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame((rng.random((90, width)) < 2 / width) * 1.0).assign(y=np.arange(90) < 30)
    resampler = Resampler()
    made, _ = resampler.fit_resample(table.drop(columns="y"), table["y"])
    real = set(map(tuple, made[:30].to_numpy()))
    assert resampler.outcome_.copies == sum(tuple(row) in real for row in made[90:].to_numpy())
