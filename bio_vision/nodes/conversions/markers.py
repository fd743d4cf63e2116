"""Conversions from tracks to RViz markers."""

from collections.abc import Sequence

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from bio_vision.core.lens import Lens
from bio_vision.core.records import Track
from bio_vision.drawing import get_track_color

MARKER_PLANE_DISTANCE_M = 2.0
"""2D tracks have no depth, so their markers lie on a plane at this distance from the camera."""
TEXT_HEIGHT_M = 0.08


def tracks_to_markers(tracks: Sequence[Track], lens: Lens, header: Header) -> MarkerArray:
    """Builds a box outline and a caption per track, in the camera's optical frame."""

    def project_to_plane(x: float, y: float) -> Point:
        x, y = (lens.unproject((x, y)) * MARKER_PLANE_DISTANCE_M).tolist()
        return Point(x=x, y=y, z=MARKER_PLANE_DISTANCE_M)

    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for track in tracks:
        left, top, width, height = track.box
        corners = [(0, 0), (width, 0), (width, height), (0, height), (0, 0)]
        outline = build_track_marker(track, header, ns="boxes", type=Marker.LINE_STRIP)
        outline.points = [project_to_plane(left + x, top + y) for x, y in corners]
        outline.scale.x = 0.01
        markers += [
            outline,
            build_caption_marker(track, header, project_to_plane(left + width / 2, top)),
        ]
    return MarkerArray(markers=markers)


def build_track_marker(track: Track, header: Header, ns: str, type: int) -> Marker:
    blue, green, red = (level / 255 for level in get_track_color(track.id))
    color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    return Marker(
        header=header, ns=ns, id=track.id, type=type, color=color, lifetime=Duration(sec=1)
    )


def build_caption_marker(track: Track, header: Header, position: Point) -> Marker:
    caption = build_track_marker(track, header, ns="labels", type=Marker.TEXT_VIEW_FACING)
    caption.text = f"#{track.id} {track.label}"
    caption.pose.position, caption.scale.z = position, TEXT_HEIGHT_M
    # RViz takes this for the width of a space, which is otherwise that of a letter 1 m high.
    caption.scale.x = TEXT_HEIGHT_M / 2
    return caption
