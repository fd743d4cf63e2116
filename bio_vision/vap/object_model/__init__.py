"""An appearance model of each tracked object, learned from its detections."""
