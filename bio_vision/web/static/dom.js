// DOM helpers. Text only ever becomes a text node, so a class name cannot inject markup.

const TOAST_MS = 3000;
const TOAST_MS_PER_CHARACTER = 50;
let toastTimer;

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Leaves equal text untouched, so that selections survive and screen readers stay quiet. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Returns a function that calls `render` only when its JSON argument has changed. */
export function renderOnChange(render) {
  let renderedJson;
  return (value) => {
    const json = JSON.stringify(value);
    if (json !== renderedJson) render(value);
    renderedJson = json;
  };
}

export const formatPercent = (ratio) => `${Math.round(100 * ratio)}%`;
export const formatCount = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;

export function showToast(text, isError = false) {
  const toast = getElement("toast");
  Object.assign(toast, { textContent: text, className: isError ? "error" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS + TOAST_MS_PER_CHARACTER * text.length);
}

/** Shows the message with which `promise` is fulfilled or rejected. */
export function reportOutcome(promise) {
  return promise.then(showToast, (error) => showToast(error.message, true));
}

/** Binds a switch to a remote boolean. Returns a function that shows the current remote value. */
export function bindSwitch(input, setRemoteValue) {
  const settleMs = 2500; // A status may still carry the old value for this long.
  let holdUntilMs = 0;
  input.onchange = () => {
    holdUntilMs = performance.now() + settleMs;
    reportOutcome(setRemoteValue(input.checked));
  };
  return (value) => {
    input.disabled = value === null;
    if (value === input.checked) holdUntilMs = 0;
    if (performance.now() >= holdUntilMs) input.checked = Boolean(value);
  };
}

/**
 * Opens the modal dialog. It stays open and shows the error if `submit(name, text)` is rejected.
 * `fields` lists the inputs to show: "name", "text" or neither.
 */
export function openDialog({ title, hint, action, submit, fields = ["name"], imageUrl, hasSuggestions, isDestructive }) {
  const dialog = getElement("dialog");
  const form = dialog.querySelector("form");
  const [button, image, errorText] = ["submit", "image", "error"].map((name) => getElement(`dialog-${name}`));
  const { label, text } = form.elements;
  form.reset();
  getElement("dialog-title").textContent = title;
  getElement("dialog-hint").textContent = hint;
  getElement("name-field").hidden = label.disabled = !fields.includes("name");
  getElement("text-field").hidden = !fields.includes("text");
  label.setAttribute("list", hasSuggestions ? "labels" : "");
  image.hidden = !imageUrl;
  if (imageUrl) image.src = imageUrl;
  errorText.textContent = "";
  Object.assign(button, { textContent: action, className: isDestructive ? "danger" : "primary", disabled: false });
  getElement("dialog-cancel").onclick = () => dialog.close();
  const onSubmit = async (event) => {
    event.preventDefault();
    Object.assign(button, { textContent: "Working…", disabled: true });
    // The user may have closed this dialog, or opened another, by the time of the reply.
    const isCurrent = () => dialog.open && form.onsubmit === onSubmit;
    try {
      showToast(await submit(label.value, text.value));
      if (isCurrent()) dialog.close();
    } catch (error) {
      if (!isCurrent()) return showToast(error.message, true);
      errorText.textContent = error.message;
      Object.assign(button, { textContent: action, disabled: false });
    }
  };
  form.onsubmit = onSubmit;
  dialog.showModal();
}
