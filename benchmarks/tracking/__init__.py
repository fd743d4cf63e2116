"""Accuracy and CPU time of the tracker on labelled clips, beside a detector on every frame."""
