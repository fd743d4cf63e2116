import numpy as np
import pytest
from sklearn.svm import SVC

from bio_vision.learning.svm_fit import GAMMA, PENALTY, fit_projection, fit_svm
from bio_vision.vap.classifier.features import FeatureSettings
from bio_vision.vap.classifier.seeds import load_seeds
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS


def make_clusters(classes, std):
    rng = np.random.default_rng(0)
    truth = np.repeat(classes, 60)
    centers = np.repeat(rng.normal(size=(len(classes), 20)), 60, 0)
    return centers + rng.normal(0, std, centers.shape), truth


def fit_test_svm(features, truth):
    projection = fit_projection(features)
    return fit_svm(projection, projection(features), truth, truth > 0)


@pytest.mark.parametrize("classes", [[BACKGROUND_CLASS, 4], [BACKGROUND_CLASS, 0, 2, 7]])
def test_predictions_match_scikit_learn(classes):
    features, truth = make_clusters(classes, 2.0)
    svm = fit_test_svm(features[::2], truth[::2])
    points = svm.project(features)
    reference = SVC(C=PENALTY, gamma=GAMMA, decision_function_shape="ovo")
    reference.fit(points[::2], truth[::2])
    prediction = svm.predict(points[1::2])
    has_margin = prediction.margin > 0.01
    assert has_margin.mean() > 0.9
    assert (prediction.classes == reference.predict(points[1::2]))[has_margin].all()
    pairwise_margins = np.abs(reference.decision_function(points[1::2])).reshape(
        len(has_margin), -1
    )
    assert (np.abs(pairwise_margins - prediction.margin[:, None]).min(1) < 0.01)[has_margin].all()
    assert (svm.predict(points[::2]).site_similarity.max(1) == 1)[truth[::2] > 0].all()
    assert not prediction.site_similarity[:, svm.classes <= 0].any()


def test_unknown_class_has_a_large_mahalanobis_distance():
    features, truth = make_clusters([0, 1, 2, 3], 0.15)
    svm = fit_test_svm(features[truth < 3], truth[truth < 3])
    distance = svm.predict(svm.project(features)).distance
    assert distance[truth < 3].mean() < 1.2 and distance[truth == 3].min() > 1.6


def test_seeds_are_mapped_to_any_detectors_labels():
    network = FeatureSettings().feature_network
    seeds = load_seeds(network, ("dog", "Car", "person"))
    assert set(seeds.classes) == {BACKGROUND_CLASS, 1, 2}
    is_held_out = seeds.is_held_out
    assert (
        seeds.svm.predict(seeds.points[is_held_out]).classes == seeds.classes[is_held_out]
    ).mean() > 0.7
    assert load_seeds("someone/else", ("person",)) is None
