"""Converts a network for OpenVINO, in its own process, whose exit frees torch's memory."""

import gc
import json
import logging
import signal
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from bio_vision.models.hub import limit_hub_timeout
from bio_vision.models.load_errors import describe_error
from bio_vision.models.model_cache import save_model
from bio_vision.models.network import ExportSpec
from bio_vision.models.openvino_core import import_openvino
from bio_vision.models.quantization import quantize_backbone

GC_THRESHOLD = 200_000
"""Allocations between collections. The default spends seconds on the objects of the imports."""


def convert_network(spec: ExportSpec, directory: Path) -> None:
    import torch

    ov = import_openvino()
    dynamic_axes = dict.fromkeys(spec.dynamic_axes, torch.export.Dim.DYNAMIC)
    shape = [-1 if axis in dynamic_axes else side for axis, side in enumerate(spec.example_shape)]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        example = torch.zeros(spec.example_shape)
        program = torch.export.export(
            spec.module.eval(), (example,), dynamic_shapes=(dynamic_axes,)
        )
        model = ov.convert_model(program, input=shape)
    processor = ov.preprocess.PrePostProcessor(model)
    processor.input().tensor().set_element_type(ov.Type.u8)
    model = processor.build()
    if spec.is_backbone_quantized:
        model = quantize_backbone(model)
    save_model(model, spec.metadata, directory)


def _hide_loading_bars() -> None:
    """Downloads keep their progress bars, which the hub draws."""
    from transformers.utils.logging import set_tqdm_hook

    set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))


def main() -> None:
    """Reads a job on standard input. On failure, standard output has the cause in one line."""
    job = json.load(sys.stdin)
    gc.set_threshold(GC_THRESHOLD)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    limit_hub_timeout()
    try:
        with redirect_stdout(sys.stderr):
            _hide_loading_bars()
            result = getattr(import_module(job["module"]), job["function"])(*job["args"])
            if job["directory"]:
                convert_network(result, Path(job["directory"]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:  # The hub, timm, transformers and OpenVINO share no error type.
        print(describe_error(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
