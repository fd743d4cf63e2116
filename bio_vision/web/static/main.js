// The header, the alerts, and the choice of view.

import { connection } from "./connection.js";
import { createElement, getElement, renderOnChange, setText } from "./dom.js";
import "./camera.js";
import "./live.js";
import { setMemoryVisible } from "./memory.js";
import "./search.js";

const DISCOVERY_TIMEOUT_MS = 4000;
let graph = null;
let waitingSinceMs = null;

const renderAlerts = renderOnChange((alerts) => {
  const lines = alerts.map(([level, text]) => createElement("p", { className: level }, text));
  getElement("alerts").replaceChildren(...lines);
});

function showConnection(text, alerts, isOnline = false) {
  setText(getElement("connection"), text);
  document.body.classList.toggle("online", isOnline);
  document.body.classList.toggle("offline", !isOnline && alerts.length > 0);
  renderAlerts(alerts);
}

function showView() {
  const tab = location.hash === "#memory" ? "memory" : "live";
  const view = { vap: tab, asm3d: "search" }[graph];
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  getElement("tabs").hidden = graph !== "vap";
  for (const link of getElement("tabs").children) link.ariaCurrent = link.hash === `#${tab}`;
  connection.setVideoEnabled(view === "live");
  setMemoryVisible(view === "memory");
}

/** One alert for each distinct message, since a stall gives the same one in every node. */
function listAlerts(nodes) {
  const problems = Object.entries(nodes).filter(([, node]) => node.level !== "ok" || node.message === "inactive");
  const groups = new Map();
  for (const [name, { level, message }] of problems) {
    const key = message.replace(/\d+/g, "");
    groups.set(key, { level, message, names: [...(groups.get(key)?.names ?? []), name] });
  }
  return [...groups.values()].map(({ level, message, names }) => [level, `${names.join(", ")}: ${message}`]);
}

connection.addListener("status", (status) => {
  if (graph !== status.graph) {
    graph = status.graph;
    showView();
  }
  document.title = `${status.namespace} · bio_vision`;
  setText(getElement("source"), [status.namespace, status.source].filter(Boolean).join(" · "));
  waitingSinceMs = status.is_running ? null : (waitingSinceMs ?? performance.now());
  if (status.is_running) showConnection("Connected", listAlerts(status.nodes), true);
  else if (performance.now() - waitingSinceMs < DISCOVERY_TIMEOUT_MS) showConnection("Connecting", []);
  else showConnection("No graph", [["error", `No graph is running in ${status.namespace}. Waiting for it…`]]);
});

connection.addListener("idle", () => {
  showConnection("Busy", [["warning", "The graph is not responding. It may be loading a model."]]);
});

connection.addListener("disconnect", () => {
  waitingSinceMs = null;
  showConnection("Disconnected", [["error", "The graph has stopped, or cannot be reached. Reconnecting…"]]);
});

connection.addListener("labels", (labels) => {
  const options = [...labels, "background"].map((value) => createElement("option", { value }));
  getElement("labels").replaceChildren(...options);
});

window.onhashchange = showView;
connection.start();
