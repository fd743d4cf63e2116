"""Runs a Faster R-CNN's parts without branching on pixel values, which torch cannot export."""

import torch
from torchvision import ops
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList

from bio_vision.models.normalize import Normalize


class FasterRcnnModule(torch.nn.Module):
    """Every class's score for each proposal, where torchvision would keep only the top one."""

    def __init__(self, model: FasterRCNN, class_indices: list[int]) -> None:
        super().__init__()
        self.model, self.class_indices = model, class_indices
        self.normalize = Normalize(model.transform.image_mean, model.transform.image_std)
        with torch.no_grad():  # The first call tells the pooler each level's scale.
            pixels = torch.zeros(1, 3, 256, 256)
            model.roi_heads.box_roi_pool(model.backbone(pixels), [torch.ones(1, 4)], [(256, 256)])

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pixels, heads = self.normalize(images), self.model.roi_heads
        height, width = pixels.shape[2:]
        features = self.model.backbone(pixels)
        proposals = self._generate_proposals(pixels, list(features.values()))
        proposals, pooled = self._pool_features(proposals, features)
        if torch.compiler.is_exporting():  # Batch norm would branch on whether there are any.
            torch._check(pooled.shape[0] > 0)
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
        scores = logits.softmax(-1)[:, self.class_indices]
        # Each class has a box of its own.
        deltas = deltas.unflatten(1, (-1, 4))[:, self.class_indices]
        top_deltas = deltas.gather(1, scores.argmax(1)[:, None, None].expand(-1, 1, 4))[:, 0]
        corners = heads.box_coder.decode_single(top_deltas, proposals)
        corners = torch.stack([corners[:, 0::2] / width, corners[:, 1::2] / height], 1)
        corners = corners.clamp(0, 1)
        boxes = torch.cat([corners.mean(2), corners[..., 1] - corners[..., 0]], 1)
        return scores[None], boxes[None]

    def _generate_proposals(self, pixels: torch.Tensor, levels: list[torch.Tensor]) -> torch.Tensor:
        rpn, size = self.model.rpn, (pixels.shape[2], pixels.shape[3])
        [anchors] = rpn.anchor_generator(ImageList(pixels, [size]), levels)
        boxes, level_scores, offset = [], [], 0
        for logits, deltas in zip(*rpn.head(levels), strict=True):
            objectness = logits.permute(0, 2, 3, 1).flatten().sigmoid()
            objectness, top_indices = _select_top_k(objectness, rpn.pre_nms_top_n())
            deltas = deltas.permute(0, 2, 3, 1).reshape(-1, 4)[top_indices]
            corners = rpn.box_coder.decode_single(deltas, anchors[offset + top_indices])
            corners = ops.clip_boxes_to_image(corners, size)
            is_large_enough = (corners[:, 2:] - corners[:, :2]).amin(1) >= rpn.min_size
            kept = ops.nms(corners, objectness * is_large_enough, rpn.nms_thresh)
            boxes.append(corners[kept])
            level_scores.append((objectness * is_large_enough)[kept])
            offset += logits.numel()
        objectness, top_indices = _select_top_k(torch.cat(level_scores), rpn.post_nms_top_n())
        return torch.cat(boxes)[top_indices[objectness > rpn.score_thresh]]

    def _pool_features(
        self, proposals: torch.Tensor, features: dict[str, torch.Tensor]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The proposals in the order of the levels that suit their sizes, and their features."""
        pool = self.model.roi_heads.box_roi_pool
        levels = [level for name, level in features.items() if name in pool.featmap_names]
        level_indices = pool.map_levels([proposals])
        boxes = [proposals[level_indices == index] for index in range(len(levels))]
        pooled = [
            ops.roi_align(level, [level_boxes], pool.output_size, scale, pool.sampling_ratio)
            for level, level_boxes, scale in zip(levels, boxes, pool.scales, strict=True)
        ]
        return torch.cat(boxes), torch.cat(pooled)


def _select_top_k(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The top `count` scores and their indices, padded with score 0 and index 0."""
    top_scores, indices = torch.cat([scores, scores.new_full((count,), -1)]).topk(count)
    return top_scores.clamp(min=0), indices * (top_scores >= 0)
