"""The site model as a detector of moving objects, with a fake classifier."""

from dataclasses import replace

import numpy as np
import pytest

from bio_vision.core.records import Observations, ProposalSource
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.object_file import ObjectFile
from test.vap.scenes import CAR_SCORES, LABELS, ORANGE, PERSON_SCORES, RATE_HZ, Scene

PERSON = 0


class SiteScene(Scene):
    """Each crop of a track is a person with `site_score`, or background if that is 0."""

    def __init__(self, site_score):
        super().__init__(latency_frames=0, learn=False)
        self.site_score, self.is_detector_disabled = site_score, True
        update = self.tracker.update
        self.tracker.update = lambda proposals, stamp: update(self._classify(proposals), stamp)

    def walk(self, detector_scores=PERSON_SCORES):
        """A person crosses, after a pause. Returns the labels in the last frame."""
        for _ in range(RATE_HZ):
            self.step()
        frames = [self.step((ORANGE, x, 100, detector_scores)) for x in range(10, 270, 8)]
        return [track.label for track in frames[-1]]

    def _request_detection(self):
        if self.is_detector_disabled:
            self._truth = tuple(each[:0] for each in self._truth)
        super()._request_detection()

    def _classify(self, proposals):
        has_crop = (proposals.crop_index >= 0) & (proposals.source == ProposalSource.OPTICAL_FLOW)
        scores = proposals.scores.copy()
        scores[has_crop, PERSON] = self.site_score / 2
        return replace(
            proposals,
            scores=scores,
            site_class=np.full(len(scores), PERSON),
            site_score=has_crop * self.site_score,
            svm_class=np.full(len(scores), PERSON if self.site_score else BACKGROUND_CLASS),
            svm_margin=np.ones(len(scores)),
        )


@pytest.mark.parametrize(("site_score", "labels"), [(0.6, ["person"]), (0.1, []), (0, [])])
def test_site_model_reports_a_moving_object_that_the_detector_misses(site_score, labels):
    assert SiteScene(site_score).walk() == labels


@pytest.mark.parametrize(
    ("detector_scores", "labels"), [(PERSON_SCORES, ["person"]), (CAR_SCORES, [])]
)
def test_class_is_suspended_while_the_detector_contradicts_it(detector_scores, labels):
    scene = SiteScene(0.6)
    for _ in range(4):
        scene.is_detector_disabled = False
        scene.walk(detector_scores)
        scene.frame_index += 10 * RATE_HZ  # A gap in the stamps, which closes the tracks.
    scene.is_detector_disabled = True
    assert scene.walk() == labels


@pytest.mark.parametrize(
    ("detector_score", "site_score", "expected_label"),
    [(0.8, 0, "bird"), (0.8, 0.5, "person"), (0.4, 0, "person")],
)
def test_seeds_do_not_override_a_confident_class_that_they_lack(
    detector_score, site_score, expected_label
):
    box, size = np.array([[100, 100, 130, 130]]), (320, 240)
    detection = Observations.from_boxes(box, [[0, 0, detector_score, 0]], size, error_px=1)
    crop = Observations.from_boxes(
        box,
        [[0.25, 0.01, 0, 0]],
        size,
        source=ProposalSource.OPTICAL_FLOW,
        crop_index=0,
        site_score=site_score,
    )
    object_file = ObjectFile(1, detection, 0, 0.0, TrackerConfig())
    for observations in (detection, crop, crop, crop):
        object_file.add_class_scores(observations, 0, max_distance=2)
    assert LABELS[object_file.class_scores.scores.argmax()] == expected_label
