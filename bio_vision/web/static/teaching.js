// The dialogs that call learner/teach.

import { connection } from "./connection.js";
import { openDialog } from "./dom.js";

const MAX_CROP_SIDE_PX = 640;
const teach = (request) => connection.call("learner/teach", request);

export function nameTrack({ id, label }) {
  openDialog({
    title: `Name #${id}`,
    hint: `This one ${label} will be recognized by its appearance, and can be followed by name.`,
    action: "Save name",
    submit: (name) => teach({ name, id, individual: true }),
  });
}

export function teachTrack({ id }) {
  openDialog({
    title: `Teach #${id} as a class`,
    hint: "Objects that look like this one will get the new label.",
    action: "Teach",
    submit: (name) => teach({ name, id }),
  });
}

export function correctTrack({ id, label }) {
  openDialog({
    title: `Correct the label of #${id}`,
    hint: `It is now “${label}”. Choose its class, or “background” if it is no object.`,
    action: "Correct",
    hasSuggestions: true,
    submit: (name) => teach({ name, id }),
  });
}

/** `box` is [left, top, width, height] in the pixels of `frame.size`. */
export function teachBox(frame, box) {
  const source = box.map((value) => (value * frame.image.width) / frame.size[0]);
  const scale = Math.min(1, MAX_CROP_SIDE_PX / Math.max(source[2], source[3]));
  const [width, height] = source.slice(2).map((side) => Math.max(1, Math.round(side * scale)));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(frame.image, ...source, 0, 0, width, height);
  const imageUrl = canvas.toDataURL("image/png");
  openDialog({
    title: "Teach this object",
    hint: "Repeat with the same name for about five views.",
    action: "Teach",
    imageUrl,
    hasSuggestions: true,
    submit: (name) => teach({ name, images: [imageUrl.split(",")[1]] }),
  });
}

/** `onTaught` runs after a success. */
export function teachText(onTaught = () => {}) {
  openDialog({
    title: "Add a class by text",
    hint: "No photos are needed. Without a description, the name is used.",
    action: "Add class",
    fields: ["name", "text"],
    submit: async (name, text) => {
      const message = await teach({ name, text: text.trim() || name });
      onTaught();
      return message;
    },
  });
}
