from types import SimpleNamespace

from bio_vision.nodes.settings import VapSettings
from bio_vision.nodes.vap import stream_log


def test_one_line_is_logged_when_ready_and_one_for_each_change(monkeypatch):
    lines, clock = [], SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(stream_log, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    node = SimpleNamespace(
        settings=VapSettings(source="rtsp://me:hunter2@127.0.0.1/1", detector="yolo.onnx"),
        resolve_topic_name="/front/{}".format,
        get_logger=lambda: SimpleNamespace(info=lines.append),
        periodic_callbacks=[],
        diagnostics=SimpleNamespace(watchdog=SimpleNamespace(check_stall=lambda _: "no frames")),
    )
    log = stream_log.StreamLog(node, "tracks")
    for size, rate_hz in (((640, 480), 30), ((640, 480), 25), ((320, 240), 25), ((320, 240), 5)):
        for _ in range(60 * rate_hz):
            clock.now_s += 1 / rate_hz
            log.record_frame(size)
    assert lines[:2] == [
        f"{event}: rtsp://***@127.0.0.1/1, {stream}, detector yolo.onnx; tracks on /front/tracks"
        for event, stream in (("ready", "640x480 at 30 Hz"), ("changed", "320x240 at 25 Hz"))
    ]
    assert len(lines) <= 4  # One window may span the change of rate.
    assert "at 5 Hz" in lines[-1]

    lines.clear()
    for check_stall in 2 * node.periodic_callbacks:
        check_stall()
    for _ in range(20):
        clock.now_s += 0.2
        log.record_frame((320, 240))
    assert [line.partition(":")[0] for line in lines] == ["stalled", "ready"]
