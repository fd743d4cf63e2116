"""Accuracy, CPU time and score calibration of detectors, on photographs with COCO annotations."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_ioa, compute_iou, compute_sizes
from bio_vision.core.labels import resolve_synonym
from bio_vision.models.detector import Detections, Detector, DetectorSettings

MATCH_IOU = 0.5
BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)


def compute_map(coco: COCO, results: dict[int, Detections], labels: tuple[str, ...]) -> Array:
    """COCO's mAP and AP at IoU 0.5, in percent."""
    category_ids = {category["name"]: index for index, category in coco.cats.items()}
    rows = [
        {
            "image_id": image_id,
            "category_id": category_ids[resolve_synonym(labels[scores.argmax()])],
            "bbox": [*box[:2].tolist(), *compute_sizes(box).tolist()],
            "score": float(scores.max()),
        }
        for image_id, detections in results.items()
        for box, scores in zip(detections.boxes, detections.scores, strict=True)
    ]
    evaluation = COCOeval_faster(coco, coco.loadRes(rows), "bbox")
    evaluation.run()
    return 100 * np.array(evaluation.stats[:2])


def label_detections(coco: COCO, results: dict[int, Detections]) -> Array:
    """A row of image id, top score and 0 or 1 for each detection: 1 if it is a real object.

    Objects of any class are matched one to one, best score first. Crowd regions are left out.
    """
    rows = []
    for image_id, detections in results.items():
        annotations = coco.imgToAnns[image_id]
        boxes = np.array([annotation["bbox"] for annotation in annotations]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        is_crowd = np.array([annotation["iscrowd"] for annotation in annotations], bool)
        iou = compute_iou(detections.boxes, boxes) * ~is_crowd
        is_in_crowd = (compute_ioa(detections.boxes, boxes[is_crowd]) > MATCH_IOU).any(1)
        for index, score in enumerate(detections.scores.max(1)):
            if is_real := iou[index].max(initial=0) >= MATCH_IOU:
                iou[:, iou[index].argmax()] = 0
            if is_real or not is_in_crowd[index]:
                rows.append((image_id, score, is_real))
    return np.array(rows)


def compute_calibration_error(probabilities: Array, is_real: Array) -> float:
    """The mean distance between probability and frequency, over bins of probability."""
    residuals = np.bincount(np.digitize(probabilities, BIN_EDGES), probabilities - is_real)
    return abs(residuals).sum() / len(is_real)


def fit_calibration(samples: Array) -> dict[str, float]:
    """Fits Platt scaling to raw scores. Its error is cross-validated by image."""
    image_ids, scores, is_real = samples.T
    logits = logit(scores.clip(1e-6, 1 - 1e-6))[:, None]
    model = LogisticRegression(alpha=0).fit(logits, is_real)
    held_out = cross_val_predict(
        model, logits, is_real, groups=image_ids, cv=GroupKFold(5), method="predict_proba"
    )
    slope = model.coef_.item()
    return {
        "midpoint": expit(-model.intercept_.item() / slope),
        "slope": slope,
        "raw_error": compute_calibration_error(scores, is_real),
        "held_out_error": compute_calibration_error(held_out[:, 1], is_real),
    }


def print_metrics(name: str, metrics: dict[str, float]) -> None:
    print(name, json.dumps({key: round(float(value), 3) for key, value in metrics.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="photographs and their instances.json")
    parser.add_argument("detectors", nargs="+", help="of one head family, for a joint fit")
    parser.add_argument("--float", action="store_true", help="set detector_int8 to false")
    arguments = parser.parse_args()
    coco = COCO(str(arguments.directory / "instances.json"))
    images = {
        image_id: read_photo(arguments.directory / image["file_name"])
        for image_id, image in coco.imgs.items()
    }
    samples = []
    for name in arguments.detectors:
        detector = Detector(DetectorSettings(detector=name, detector_int8=not arguments.float))
        # The first call at each input size also compiles kernels, so it is not timed.
        results = {image_id: detector.detect_raw(image) for image_id, image in images.items()}
        start_s = time.process_time()
        for image in images.values():
            detector(image)
        cpu_ms = 1000 * (time.process_time() - start_s) / len(images)
        mean_ap, ap_50 = compute_map(coco, results, detector.labels)
        samples.append(label_detections(coco, results))
        metrics = {"mAP": mean_ap, "AP50": ap_50, "cpu_ms": cpu_ms}
        print_metrics(name, metrics | {"gflop": detector.profile.cost_gflop})
        print_metrics("  calibration", fit_calibration(samples[-1]))
    print_metrics("joint calibration", fit_calibration(np.vstack(samples)))


if __name__ == "__main__":
    main()
