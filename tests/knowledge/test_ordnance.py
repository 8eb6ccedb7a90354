import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from compose import ComposeClassifier, ComposeError
from compose.ordnance import GATES, MUNITIONS, UNKNOWN, VECTORS, simulate_site
from compose.primitives.builtin import uxo


@pytest.fixture(scope="module")
def site():
    return simulate_site(8000, 1, details=True)


def curves(frame):
    return [frame.filter(like=f"{name}_").to_numpy() for name in VECTORS]


def test_the_simulator_is_frozen():
    """The published figures rest on it. NumPy may change its generators; nothing else should move these."""
    frame = simulate_site(200, 0)
    summary = [np.log(frame.filter(regex=r"^L\d_")).sum().sum(), frame.depth.sum(), frame.expert.sum()]
    assert summary == pytest.approx([-36707.4859, 37.92, 24.72])
    assert frame.equals(simulate_site(200, 0, details=True)[frame.columns])


def test_a_site_has_rare_targets_ordered_curves_and_failed_fits(site):
    assert site.id.is_unique
    assert site.target.sum() == 400
    assert set(site.item[site.target == 1]) == set(MUNITIONS)
    assert 0.005 < site.expert.isna().mean() == site.L1_01.isna().mean() < 0.03
    assert 0 < (site.recorded != site.target).mean() < 0.01
    L1, L2, L3 = curves(site.dropna())
    assert L1.shape[1] == len(GATES) == 27
    assert ((L1 >= L2) & (L2 >= L3) & (L3 > 0)).all()


@pytest.mark.parametrize("item", MUNITIONS)
def test_munitions_have_the_published_amplitudes(site, item):
    medians = site.loc[site.item == item, ["L1_01", "L1_27", "L2_01", "L2_27"]].median()
    assert all(low < value < high for value, (low, high) in zip(medians, MUNITIONS[item], strict=True))


def test_shape_follows_the_item_and_symmetry_alone_cannot_win(site):
    clean = site[~site.overlapped].dropna()
    L1, L2, L3 = curves(clean)
    by_item = clean.assign(asymmetry=uxo.asymmetry(L2, L3), elongation=uxo.elongation(L1, L2))
    medians = by_item.groupby("item")[["asymmetry", "elongation"]].median()
    assert (
        medians.asymmetry[["pipe", *MUNITIONS]].max() < 0.15 < medians.asymmetry[["fragment", "plate"]].min()
    )
    assert medians.elongation.idxmin() == "plate"


def test_deep_items_are_noisier(site):
    rounds = site[site.item == "81 mm"].dropna()
    jitter = np.diff(np.log(curves(rounds)[2]), 2).std(axis=1)
    assert rounds.depth.rank().corr(rounds.assign(jitter=jitter).jitter.rank()) > 0.8


def test_the_experts_mistakes_are_systematic(site):
    targets = site[site.target == 1].dropna()
    known = targets[targets.item != UNKNOWN]
    assert targets.expert[targets.item == UNKNOWN].mean() < known.expert.mean() / 3
    assert known.expert[known.overlapped].mean() < known.expert[~known.overlapped].mean()


@pytest.mark.parametrize("gates", [9, 27, 40])
def test_a_known_munition_matches_and_a_scaled_one_matches_in_shape(gates):
    times = np.geomspace(0.15, 2.5, gates)

    def law(first, last):
        b = (np.log(first / last) - 2.35 / 5) / np.log(2.5 / 0.15)
        return first * (times[None] / 0.15) ** -b * np.exp((0.15 - times) / 5)

    mortar = [law(19, 0.77), law(5.5, 0.1), law(5.5, 0.1)]
    tiny = [curve / 100 for curve in mortar]
    assert uxo.misfit(*mortar) == pytest.approx(0, abs=1e-6)
    assert uxo.shape_misfit(*tiny) == pytest.approx(0, abs=1e-6)
    assert uxo.misfit(*tiny) > 2
    assert uxo.size(mortar[0]) - uxo.size(tiny[0]) == pytest.approx(np.log(100))
    assert uxo.decay(law(19, 0.77)) > uxo.decay(law(19, 0.2))


def test_fifty_labels_and_the_library_beat_a_forest(site):
    def error(learner, seed):
        dug = simulate_site(50, seed, target_share=0.2)
        learner.fit(dug.filter(regex=r"^L\d_"), dug.target)
        return 1 - roc_auc_score(site.target, learner.predict_proba(site.filter(regex=r"^L\d_"))[:, 1])

    ours, forest = (
        sum(error(learner, seed) for seed in range(5))  # one draw of fifty labels can go either way
        for learner in (ComposeClassifier("uxo", vectors=VECTORS), RandomForestClassifier(random_state=0))
    )
    assert ours < forest


def test_a_site_needs_both_classes():
    with pytest.raises(ComposeError, match="one class"):
        simulate_site(5)
