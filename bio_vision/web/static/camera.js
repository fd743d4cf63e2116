// Steering by hand, and the gaze's switch.

import { connection } from "./connection.js";
import { bindSwitch, getElement, showToast } from "./dom.js";

const REPEAT_INTERVAL_MS = 250;
let repeatTimer;

const stopSteering = () => clearInterval(repeatTimer);

function requestStep(direction) {
  connection.call("steer", { direction }).catch((error) => {
    stopSteering();
    showToast(error.message, true);
  });
}

for (const button of document.querySelectorAll("[data-direction]")) {
  const { direction } = button.dataset;
  button.onpointerdown = (event) => {
    stopSteering();
    if (event.button !== 0) return;
    requestStep(direction);
    repeatTimer = setInterval(requestStep, REPEAT_INTERVAL_MS, direction);
  };
  button.onpointerup = button.onpointerleave = button.onpointercancel = stopSteering;
  button.oncontextmenu = (event) => event.preventDefault(); // A long press would open the menu.
  button.onclick = (event) => event.detail === 0 && requestStep(direction); // By keyboard.
}
window.addEventListener("blur", stopSteering);

// Unlike gaze/enable, a request without a target also releases an earlier one.
const setGazeEnabled = (isOn) => (isOn ? connection.call("gaze/follow", {}) : connection.call("gaze/enable", false));
const showGazeEnabled = bindSwitch(getElement("gaze-switch"), setGazeEnabled);

connection.addListener("status", ({ gaze, has_mount: hasMount }) => {
  showGazeEnabled(gaze ? gaze !== "off" : null);
  getElement("steering").hidden = !hasMount;
  getElement("no-mount").hidden = hasMount;
});
