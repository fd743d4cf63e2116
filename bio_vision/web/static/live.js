// The live view: the video, its tools, the figures and the list of tracks.

import { connection } from "./connection.js";
import { createElement, formatPercent, getElement, renderOnChange, reportOutcome, setText, showToast } from "./dom.js";
import { FrameHistory, computeFit, drawFrame, drawTimeline, formatTrackLabel, getTrackColor } from "./overlay.js";
import { correctTrack, nameTrack, teachBox, teachText, teachTrack } from "./teaching.js";

const MIN_BOX_SIDE_PX = 8;
const LIST_INTERVAL_MS = 300;
const FRAME_TIMEOUT_MS = 4000;
const TOOL_HINTS = { teach: "Drag a tight box around the object", ignore: "Drag a box over the region to ignore" };

const canvas = getElement("video");
const toolButtons = document.querySelectorAll("[data-tool]");
const frameHistory = new FrameHistory();
const rowsById = new Map();
let frame = null;
let tool = null;
/** While a box is drawn, its first corner and the box. The video is frozen meanwhile. */
let drag = null;
let selectedTrack = null;
let followedId = null;
let ignoredRegions = [];
let listedAtMs = 0;
let frameTimer;

function draw() {
  const hasAttention = getElement("show-attention").checked;
  getElement("attention").hidden = !hasAttention;
  if (!frame) return;
  const hasTrails = getElement("show-trails").checked;
  drawFrame(canvas, frame, frameHistory, { hasTrails, hasAttention, selectedId: selectedTrack?.id, drawnBox: drag?.box });
  if (hasAttention) drawTimeline(getElement("timeline"), frame, frameHistory);
}

/** Updates the rows in place, so that a click that spans two frames still lands. */
function renderTracks() {
  const tracks = frame?.tracks ?? [];
  listedAtMs = performance.now();
  for (const [id, row] of rowsById) {
    if (tracks.some((track) => track.id === id)) continue;
    row.remove();
    rowsById.delete(id);
  }
  for (const track of tracks) {
    const row = rowsById.get(track.id) ?? addTrackRow(track.id);
    const texts = [`#${track.id}`, formatTrackLabel(track), track.id === followedId ? "following" : "", formatPercent(track.score)];
    texts.forEach((text, index) => setText(row.children[index], text));
    row.ariaPressed = track.id === selectedTrack?.id;
    row.onclick = () => selectTrack(track.id === selectedTrack?.id ? null : track);
  }
  setText(getElement("track-count"), `${tracks.length}`);
  getElement("no-tracks").hidden = tracks.length > 0;
  getElement("selection").hidden = !selectedTrack;
  if (!selectedTrack) return;
  const currentTrack = tracks.find((track) => track.id === selectedTrack.id);
  selectedTrack = currentTrack ?? selectedTrack;
  const title = `#${selectedTrack.id} ${formatTrackLabel(selectedTrack)}`;
  setText(getElement("selection-title"), currentTrack ? title : `${title} · out of view`);
}

function addTrackRow(id) {
  const cells = ["id", "label", "tag", "score"].map((className) => createElement("span", { className }));
  const row = createElement("button", { className: "track" }, ...cells);
  row.style.setProperty("--track-color", getTrackColor(id));
  rowsById.set(id, row);
  getElement("track-list").append(row);
  return row;
}

function selectTrack(track) {
  selectedTrack = track;
  if (track) setTool(null);
  renderTracks();
  draw();
}

function setTool(name) {
  [tool, drag] = [name, null];
  for (const button of toolButtons) button.ariaPressed = button.dataset.tool === name;
  Object.assign(getElement("tool-hint"), { hidden: !name, textContent: TOOL_HINTS[name] ?? "" });
  canvas.className = name ? "drawing" : "";
  draw();
}

/** Returns the pointer's position in the image's pixels. */
function getImagePoint(event) {
  const { scale, left, top } = computeFit(canvas, frame.size);
  return [(event.offsetX - left) / scale, (event.offsetY - top) / scale];
}

const clampToImage = (point) => point.map((value, axis) => Math.max(0, Math.min(value, frame.size[axis])));

/** Returns the smallest track at a point, which is the one in front if boxes are nested. */
function findTrack([x, y]) {
  const getArea = ({ box }) => box[2] * box[3];
  const tracks = frame.tracks.filter(({ box: [left, top, width, height] }) => x >= left && x <= left + width && y >= top && y <= top + height);
  return tracks.sort((a, b) => getArea(a) - getArea(b))[0] ?? null;
}

function setIgnoredRegions(regions, message) {
  const request = connection.call("attention/set_parameters_atomically", { ignore: regions.join("; ") });
  reportOutcome(request.then(() => ((ignoredRegions = regions), message)));
}

function finishDrag() {
  const [usedTool, { box }] = [tool, drag];
  const [left, top, width, height] = box;
  if (Math.min(width, height) < MIN_BOX_SIDE_PX) {
    setTool(usedTool);
    return showToast("That box is too small. Drag from one corner to the other.", true);
  }
  setTool(null);
  if (usedTool === "teach") return teachBox(frame, box);
  const fractions = [left, top, left + width, top + height].map((value, index) => +(value / frame.size[index % 2]).toFixed(4));
  setIgnoredRegions([...ignoredRegions, fractions.join(",")], "the region is ignored");
}

const renderRegions = renderOnChange((regions) => {
  const rows = regions.map((region, index) => {
    const onclick = () => setIgnoredRegions(regions.toSpliced(index, 1), "the region is no longer ignored");
    const button = createElement("button", { className: "quiet", onclick }, "Remove");
    return createElement("div", { className: "region" }, `Region ${index + 1}`, button);
  });
  getElement("region-list").replaceChildren(...rows);
  getElement("ignore-setting").textContent = `ignore: "${regions.join("; ")}"`;
  getElement("ignored").hidden = !regions.length;
});

function showVideoNotice(text) {
  Object.assign(getElement("video-notice"), { textContent: text, hidden: false });
}

canvas.onpointerdown = (event) => {
  if (!frame || event.button !== 0) return;
  if (!tool) return selectTrack(findTrack(getImagePoint(event)));
  canvas.setPointerCapture(event.pointerId);
  const start = clampToImage(getImagePoint(event));
  drag = { start, box: [...start, 0, 0] };
};
canvas.onpointermove = (event) => {
  if (!frame) return;
  if (!drag) return canvas.classList.toggle("over-track", !tool && Boolean(findTrack(getImagePoint(event))));
  const [[x1, y1], [x2, y2]] = [drag.start, clampToImage(getImagePoint(event))];
  drag.box = [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)];
  draw();
};
canvas.onpointerup = () => drag && finishDrag();
canvas.onpointercancel = () => setTool(tool);
document.onkeydown = (event) => {
  if (event.key !== "Escape" || getElement("dialog").open) return;
  setTool(null);
  selectTrack(null);
};
for (const button of toolButtons) button.onclick = () => setTool(tool === button.dataset.tool ? null : button.dataset.tool);
getElement("show-trails").onchange = getElement("show-attention").onchange = draw;
getElement("follow-track").onclick = () => {
  const { id, name } = selectedTrack;
  reportOutcome(connection.call("gaze/follow", name ? { name } : { id }));
};
getElement("name-track").onclick = () => nameTrack(selectedTrack);
getElement("teach-track").onclick = () => teachTrack(selectedTrack);
getElement("correct-track").onclick = () => correctTrack(selectedTrack);
getElement("clear-selection").onclick = () => selectTrack(null);
document.querySelector("#live .add-text-class").onclick = () => teachText();
new ResizeObserver(draw).observe(canvas);

connection.addListener("frame", async (newFrame) => {
  getElement("video-notice").hidden = true;
  clearTimeout(frameTimer);
  frameTimer = setTimeout(showVideoNotice, FRAME_TIMEOUT_MS, "Waiting for frames…");
  frameHistory.addFrame(newFrame);
  if (drag) return newFrame.image.close();
  frame?.image.close();
  frame = newFrame;
  getElement("stage").style.setProperty("--aspect-ratio", frame.size.join(" / "));
  draw();
  if (performance.now() - listedAtMs > LIST_INTERVAL_MS) renderTracks();
  await new Promise(requestAnimationFrame); // The next frame is requested once this one is painted.
});

connection.addListener("status", (status) => {
  const figures = {
    rate: [status.rate_hz, (hz) => `${hz.toFixed(hz < 10 ? 1 : 0)} Hz`],
    latency: [status.latency_ms, (ms) => (Math.abs(ms) < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`)],
    share: [status.detector_share, formatPercent],
    cpu: [status.cpu_percent, (percent) => formatPercent(percent / 100)],
    scene: [status.scene, String],
    gaze: [status.gaze, (state) => state.replace(/ (\d+)$/, " #$1")],
  };
  for (const [id, [value, format]] of Object.entries(figures)) {
    setText(getElement(id), value == null ? "–" : format(value));
  }
  followedId = Number(status.gaze?.match(/^following (\d+)/)?.[1]);
  ignoredRegions = (status.ignore ?? "").split(";").map((region) => region.trim()).filter(Boolean);
  renderRegions(ignoredRegions);
});

connection.addListener("disconnect", () => {
  clearTimeout(frameTimer);
  showVideoNotice("Disconnected");
  for (const figure of document.querySelectorAll(".metrics dd")) figure.textContent = "–";
  if (frame) frame.tracks = []; // A new launch will give these ids to other objects.
  selectTrack(null);
});
