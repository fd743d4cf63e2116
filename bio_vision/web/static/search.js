// The asm3d graph's view: the views so far, the class probabilities and the camera's path.

import { connection } from "./connection.js";
import { createElement, formatCount, formatPercent, getElement, reportOutcome } from "./dom.js";

const ORBIT_RADIUS = 110;
const ARC_STEP_COUNT = 24;

const formatDegrees = (radians) => `${Math.round((radians * 180) / Math.PI)}°`;

function createSvgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

/** From above, with azimuth zero at the bottom. An elevated camera is nearer to the center. */
function projectPose([azimuth, elevation = 0]) {
  const radius = ORBIT_RADIUS * Math.cos(elevation);
  return [radius * Math.sin(azimuth), radius * Math.cos(azimuth)];
}

function drawPath(poses) {
  const route = poses.slice(1).flatMap((end, index) =>
    Array.from({ length: ARC_STEP_COUNT + 1 }, (_, step) =>
      projectPose(poses[index].map((start, axis) => start + ((end[axis] - start) * step) / ARC_STEP_COUNT)),
    ),
  );
  const points = poses.map(projectPose);
  const markers = points.flatMap(([x, y], index) => [
    createSvgElement("circle", { class: index === points.length - 1 ? "pose last" : "pose", cx: x, cy: y, r: 11 }),
    createSvgElement("text", { x, y }, index + 1),
  ]);
  const [x2, y2] = points.at(-1) ?? [0, 0];
  getElement("path").replaceChildren(
    createSvgElement("circle", { class: "orbit", r: ORBIT_RADIUS }),
    createSvgElement("line", { class: "ray", x2, y2 }),
    createSvgElement("rect", { class: "object", x: -24, y: -24, width: 48, height: 48, rx: 6 }),
    createSvgElement("polyline", { class: "route", points: route.join(" ") }),
    ...markers,
  );
}

function createProbabilityRow([label, probability]) {
  const bar = createElement("div", { className: "bar" });
  bar.style.setProperty("--value", `${100 * probability}%`);
  const [name, value] = [label, formatPercent(probability)].map((text) => createElement("span", {}, text));
  return createElement("div", { className: "probability" }, name, bar, value);
}

function renderSearch({ views, poses, probabilities, result }) {
  const viewCount = formatCount(views.length, "view");
  let title = views.length ? `Searching: ${viewCount} so far` : "No search has run yet";
  if (result) title = result.label ? `Result: ${result.label}, ${formatPercent(result.score)}` : "The search was canceled";
  getElement("search-result").textContent = title;
  getElement("cancel-search").disabled = Boolean(result) || !views.length;
  getElement("view-count").textContent = views.length;
  const figures = views.map((src, index) => {
    const caption = createElement("figcaption", {}, `${index + 1} · ${poses[index].map(formatDegrees).join(", ")}`);
    return createElement("figure", {}, createElement("img", { src, alt: `View ${index + 1}` }), caption);
  });
  getElement("view-list").replaceChildren(...figures);
  getElement("probabilities").replaceChildren(...probabilities.map(createProbabilityRow));
  drawPath(poses);
}

getElement("start-search").onclick = () => reportOutcome(connection.call("search"));
getElement("cancel-search").onclick = () => reportOutcome(connection.call("cancel"));
getElement("next-object").onclick = () => reportOutcome(connection.call("next_cube").then(() => connection.call("search")));
connection.addListener("search", renderSearch);
connection.addListener("status", (status) => (getElement("next-object").hidden = !status.has_simulator));
renderSearch({ views: [], poses: [], probabilities: [], result: null });
