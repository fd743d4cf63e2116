// Draws a frame with its tracks, trails and detector calls. Boxes are [left, top, width, height].

import { formatPercent } from "./dom.js";

const TRAIL_S = 2.5;
const CALL_FADE_S = 0.7;
const TIMELINE_S = 10;
const CALL_COLOR = "#ffc857";
const TEXT_COLOR = "#10141a";

/** The same hues as bio_vision.drawing, so that the page and the annotated image agree. */
export const getTrackColor = (id) => `hsl(${(360 * (0.05 + id * 0.381966)) % 360} 100% 71%)`;
export const formatTrackLabel = (track) => (track.name ? `${track.name} (${track.label})` : track.label);

/** Sizes the canvas to its element and clears it. Returns a context in CSS pixels. */
function prepareCanvas(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Returns the scale and offset at which an image of `size` fits the canvas. */
export function computeFit(canvas, [width, height]) {
  const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  return { scale, left: (canvas.clientWidth - scale * width) / 2, top: (canvas.clientHeight - scale * height) / 2 };
}

/** The recent trails and detector calls. */
export class FrameHistory {
  /** By track id: points that integrate its velocity, which excludes the camera's own motion. */
  trails = new Map();
  calls = new Map();
  #stamp = -Infinity;

  addFrame({ stamp, tracks, calls }) {
    const elapsedS = stamp - this.#stamp;
    const isContinuous = elapsedS >= 0 && elapsedS < TRAIL_S;
    this.#stamp = stamp;
    const extendTrail = ({ id, velocity }) => {
      const trail = (isContinuous && this.trails.get(id)) || [];
      const last = trail.at(-1);
      const [x, y] = last ? [last.x + velocity[0] * elapsedS, last.y + velocity[1] * elapsedS] : [0, 0];
      return [id, [...trail.filter((point) => stamp - point.stamp < TRAIL_S), { stamp, x, y }]];
    };
    this.trails = new Map(tracks.map(extendTrail));
    for (const call of calls) this.calls.set(call.stamp, call.regions);
    for (const callStamp of this.calls.keys()) {
      if (Math.abs(stamp - callStamp) > TIMELINE_S) this.calls.delete(callStamp);
    }
  }
}

export function drawFrame(canvas, frame, history, { hasTrails, hasAttention, selectedId, drawnBox }) {
  const context = prepareCanvas(canvas);
  const { scale, left, top } = computeFit(canvas, frame.size);
  const scaleBox = (box) => box.map((value) => value * scale);
  const [width, height] = scaleBox(frame.size);
  context.translate(left, top);
  context.rect(0, 0, width, height);
  context.clip();
  context.drawImage(frame.image, 0, 0, width, height);
  if (drawnBox) return drawSelection(context, scaleBox(drawnBox), width, height);
  if (hasAttention) drawCalls(context, frame, history.calls, scale);
  const tracks = frame.tracks.toSorted((a, b) => a.id - b.id);
  for (const track of tracks) {
    const box = scaleBox(track.box);
    context.strokeStyle = context.fillStyle = getTrackColor(track.id);
    if (hasTrails) drawTrail(context, box, history.trails.get(track.id) ?? [], scale);
    drawBox(context, box, track.id === selectedId, hasAttention && !track.seen);
  }
  const fontPx = width < 520 ? 11 : 13;
  context.font = `600 ${fontPx}px ${getComputedStyle(canvas).fontFamily}`;
  const occupied = [];
  for (const track of tracks) {
    const text = `#${track.id} ${formatTrackLabel(track)}${width < 520 ? "" : `  ${formatPercent(track.score)}`}`;
    const captionSize = [Math.min(context.measureText(text).width + 10, width), fontPx + 7];
    const isNested = tracks.some((other) => startsInside(track.box, other.box));
    const caption = placeCaption(scaleBox(track.box), isNested, captionSize, [width, height], occupied);
    occupied.push(caption);
    context.fillStyle = getTrackColor(track.id);
    context.beginPath();
    context.roundRect(...caption, 4);
    context.fill();
    context.fillStyle = TEXT_COLOR;
    context.fillText(text, caption[0] + 5, caption[1] + fontPx + 1.5);
  }
}

/** Draws a bar for each detector call, whose height is the part of the image that it covered. */
export function drawTimeline(canvas, frame, history) {
  const context = prepareCanvas(canvas);
  context.fillStyle = CALL_COLOR;
  for (const [stamp, regions] of history.calls) {
    const area = regions.reduce((sum, [x1, y1, x2, y2]) => sum + (x2 - x1) * (y2 - y1), 0);
    const barHeight = canvas.clientHeight * Math.max(0.2, Math.min(1, area / (frame.size[0] * frame.size[1])));
    const x = canvas.clientWidth * (1 - (frame.stamp - stamp) / TIMELINE_S);
    context.fillRect(x - 3, canvas.clientHeight - barHeight, 3, barHeight);
  }
}

function drawCalls(context, frame, calls, scale) {
  context.save();
  context.fillStyle = "#0005";
  context.fillRect(0, 0, frame.size[0] * scale, frame.size[1] * scale);
  Object.assign(context, { strokeStyle: CALL_COLOR, lineWidth: 3 });
  const sourceScale = frame.image.width / frame.size[0];
  for (const [stamp, regions] of calls) {
    const ageS = frame.stamp - stamp;
    if (ageS < 0 || ageS >= CALL_FADE_S) continue;
    context.globalAlpha = 1 - (ageS / CALL_FADE_S) ** 2;
    for (const [x1, y1, x2, y2] of regions) {
      const region = [x1, y1, x2 - x1, y2 - y1];
      const box = region.map((value) => value * scale);
      context.drawImage(frame.image, ...region.map((value) => value * sourceScale), ...box);
      context.strokeRect(box[0] + 1.5, box[1] + 1.5, box[2] - 3, box[3] - 3);
    }
  }
  context.restore();
}

function drawTrail(context, [left, top, width, height], trail, scale) {
  const last = trail.at(-1);
  const project = ({ x, y }) => [left + width / 2 + (x - last.x) * scale, top + 0.85 * height + (y - last.y) * scale];
  if (!last || Math.hypot(trail[0].x - last.x, trail[0].y - last.y) * scale < 8) return;
  context.save();
  Object.assign(context, { lineWidth: 3, lineCap: "round" });
  for (let index = 1; index < trail.length; index++) {
    context.globalAlpha = 1 - (last.stamp - trail[index].stamp) / TRAIL_S;
    context.beginPath();
    context.moveTo(...project(trail[index - 1]));
    context.lineTo(...project(trail[index]));
    context.stroke();
  }
  context.restore();
}

function drawBox(context, box, isSelected, isPredicted) {
  context.save();
  context.lineWidth = isSelected ? 5 : 2;
  context.setLineDash(isPredicted ? [6, 5] : []);
  context.beginPath();
  context.roundRect(...box, 3);
  context.stroke();
  context.restore();
}

function drawSelection(context, box, width, height) {
  context.beginPath();
  context.rect(0, 0, width, height);
  context.rect(...box);
  Object.assign(context, { fillStyle: "#0008", strokeStyle: "#fff", lineWidth: 2 });
  context.fill("evenodd");
  context.strokeRect(...box);
}

/** Whether a box starts well inside another, whose object a caption above it would cover. */
function startsInside([left, top, width], [otherLeft, otherTop, otherWidth, otherHeight]) {
  const isWithinColumns = left > otherLeft && left + width < otherLeft + otherWidth;
  return isWithinColumns && top > otherTop + otherHeight / 5 && top < otherTop + otherHeight;
}

/** Returns the first position at the box that is inside the image and covers no other caption. */
function placeCaption([left, top, , boxHeight], isNested, [width, height], [imageWidth, imageHeight], occupied) {
  const clamp = (value, limit) => Math.max(0, Math.min(value, limit));
  const x = clamp(left - 1, imageWidth - width);
  const tops = [isNested ? top + boxHeight : top - height, top, top + boxHeight, top + height].map((y) => clamp(y, imageHeight - height));
  const isFree = (y) => occupied.every(([ox, oy, ow, oh]) => x >= ox + ow || ox >= x + width || y >= oy + oh || oy >= y + height);
  return [x, tops.find(isFree) ?? tops[0], width, height];
}
