"""bio-vision track: labelled, tracked objects from a source of frames, without ROS."""

import argparse
import logging
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from bio_vision.cameras import Frame, Source, open_source, paced
from bio_vision.cameras.source import DEFAULT_RATE_HZ, ROTATIONS_DEG
from bio_vision.cli.arguments import path_argument
from bio_vision.cli.signals import defer_signals, terminate_as_interrupt
from bio_vision.core.errors import InputError

if TYPE_CHECKING:
    from bio_vision.nodes.settings import VapSettings

log = logging.getLogger(__name__)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "track",
        help="recognise and track objects in a video, photos or a camera",
        description="Recognise and track objects. With no output option, JSON lines go to "
        "standard output.",
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        help="sim, sim:PHOTO, a video, a photo, a directory of images, a rosbag2 "
        "(BAG or BAG:/topic), a device (0, /dev/video0), or an RTSP or HTTP address; "
        "by default the `source` of --config, which keeps a password out of the process list",
    )
    add_argument = parser.add_argument_group("outputs").add_argument
    add_argument(
        "--mot", type=path_argument, metavar="FILE", help="MOTChallenge text; - is standard output"
    )
    add_argument(
        "--jsonl",
        type=path_argument,
        metavar="FILE",
        help="a JSON line per frame; - is standard output",
    )
    add_argument(
        "--output",
        type=path_argument,
        metavar="VIDEO",
        help="annotated video, or picture for a photo",
    )
    add_argument("--show", action="store_true", help="annotated frames in a window; q closes it")
    add_argument("--classes", metavar="A,B", help="write only these classes")
    add_argument = parser.add_argument_group("running").add_argument
    add_argument(
        "--memory", type=path_argument, metavar="DIR", help="keep what is learned in this directory"
    )
    add_argument("--config", type=path_argument, metavar="YAML", help="settings, as name: value")
    add_argument(
        "--rotate", type=int, choices=ROTATIONS_DEG, help="rotate the frames clockwise, in degrees"
    )
    add_argument(
        "--realtime", action="store_true", help="treat a file as a camera: drop frames if late"
    )
    add_argument(
        "--seconds",
        type=_parse_positive_float,
        default=math.inf,
        help="stop after this much of the source",
    )
    add_argument(
        "--rate",
        type=_parse_positive_float,
        default=DEFAULT_RATE_HZ,
        metavar="HZ",
        help="frames per second of a directory of images (default %(default)g)",
    )


def run(arguments: argparse.Namespace) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or its threads busy-wait at the import.
    from bio_vision.core.threads import limit_library_threads
    from bio_vision.outputs.results import OutputOptions, ResultWriter
    from bio_vision.outputs.text import STANDARD_OUTPUT

    limit_library_threads()
    outputs = OutputOptions(arguments.mot, arguments.jsonl, arguments.output, arguments.show)
    if outputs == OutputOptions(None, None, None, False):
        outputs = OutputOptions(None, STANDARD_OUTPUT, None, False)
    settings = _load_settings(arguments)
    source_name = settings.source if arguments.source is None else arguments.source
    # The outputs close before the pipeline, so a memory that cannot be saved costs no results.
    with terminate_as_interrupt(), ExitStack() as models, ExitStack() as stack:
        source = stack.enter_context(open_source(source_name, arguments.rate, settings.rotate))
        inputs = [arguments.config] if arguments.config else []
        writer = ResultWriter(stack, outputs, source, inputs, settings.ignore)
        # Imported only now, so that a bad source or output is refused at once.
        from bio_vision.pipeline import Pipeline

        lockstep = not (source.live or arguments.realtime)
        pipeline = models.enter_context(Pipeline(settings, lockstep=lockstep))
        classes = parse_classes_option(arguments.classes, pipeline.labels)
        is_quiet = STANDARD_OUTPUT in (outputs.mot, outputs.jsonl)
        try:
            for frame in stack.enter_context(_open_frames(source, arguments, is_quiet)):
                tracks = [track for track in pipeline.update(*frame) if track.label in classes]
                with defer_signals():  # A frame is in all the outputs or in none.
                    writer.write(frame, tracks, pipeline.scene)
                if not writer.show_frame():
                    break
        except KeyboardInterrupt:
            # Ctrl-C is the normal end of a live source. For a file, keep the previous outputs
            # instead of partial ones.
            if source.files or not writer.frame_count:
                raise
    log.info("%s", writer.format_summary())


def parse_classes_option(text: str | None, labels: tuple[str, ...]) -> set[str]:
    """Returns the labels that `--classes` names, ignoring case and reading _ as a space."""
    from bio_vision.core.labels import parse_class_indices

    if text is None:
        return set(labels)
    if not (class_indices := parse_class_indices(text, labels)):
        raise InputError("--classes names no class")
    return {labels[index] for index in class_indices}


def _load_settings(arguments: argparse.Namespace) -> "VapSettings":
    """Accepts a launch's config file, so that a robot's settings can be tried on a recording."""
    from bio_vision.nodes.settings import VapSettings, load_setting_group
    from bio_vision.settings import Settings

    overrides: dict[str, object] = {"memory": str(arguments.memory)} if arguments.memory else {}
    if arguments.rotate is not None:
        overrides["rotate"] = arguments.rotate
    settings = load_setting_group(VapSettings, arguments.config, overrides)
    used_names = {*Settings.model_fields, "rotate"}
    if arguments.source is None:
        if "source" not in settings.model_fields_set:
            raise InputError("no source: give SOURCE, or a --config file that sets source")
        if settings.source.startswith("topic:"):
            raise InputError(f"only the nodes can read {settings.source}: give another SOURCE")
        used_names.add("source")
    if unused := sorted(settings.model_fields_set - used_names):
        log.warning("only the nodes use these settings: %s", ", ".join(unused))
    return settings


@contextmanager
def _open_frames(
    source: Source, arguments: argparse.Namespace, is_quiet: bool
) -> Iterator[Iterable[Frame]]:
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    is_paced = arguments.realtime or arguments.show
    frames = paced(source, drop_late=arguments.realtime) if is_paced else source
    total = source.frame_count if arguments.seconds == math.inf else None
    with (
        logging_redirect_tqdm(),
        # With `disable` at None, the bar is drawn only on a terminal.
        tqdm(
            _limit_duration(arguments.seconds, frames),
            total=total,
            unit=" frames",
            leave=False,
            disable=is_quiet or None,
        ) as bar,
    ):
        yield bar


def _limit_duration(duration_s: float, frames: Iterable[Frame]) -> Iterator[Frame]:
    # Measured from the first frame read, since a live camera runs while the models load.
    end_s = math.inf
    for frame in frames:
        if frame.stamp >= end_s:
            return
        end_s = min(end_s, frame.stamp + duration_s - 1e-6)
        yield frame


def _parse_positive_float(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return value
