// The WebSocket to the web node, whose protocol bio_vision/web/connection.py describes.

const RETRY_INTERVAL_MS = 1000;
const SILENCE_TIMEOUT_MS = 10000;

/** Reconnects until it succeeds. A hidden page disconnects, so that it costs the robot nothing. */
class Connection {
  #socket = null;
  #listeners = new Map();
  #pendingCommands = new Map();
  #nextCommandId = 1;
  #isVideoEnabled = false;
  #decoding = Promise.resolve();
  #timer;

  /** `name` is a state's name, "frame" or "disconnect". A frame's listener may be async. */
  addListener(name, listener) {
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), listener]);
  }

  start() {
    document.onvisibilitychange = () => (document.hidden ? this.#disconnect() : this.#connect());
    if (!document.hidden) this.#connect();
  }

  /** Resolves to the command's message, or is rejected with its error. */
  call(name, commandArguments = null) {
    const id = this.#nextCommandId++;
    return new Promise((resolve, reject) => {
      if (!this.#send({ id, name, arguments: commandArguments })) throw new Error("the graph is not connected");
      this.#pendingCommands.set(id, { resolve, reject });
    });
  }

  setVideoEnabled(isEnabled) {
    if (isEnabled !== this.#isVideoEnabled) this.#send({ is_video_enabled: isEnabled });
    this.#isVideoEnabled = isEnabled;
  }

  #connect() {
    if (this.#socket) return;
    const socket = (this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/socket`));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#send({ is_video_enabled: this.#isVideoEnabled });
    socket.onmessage = ({ data }) => this.#onMessage(data);
    socket.onclose = () => this.#retry();
    this.#restartTimer(() => this.#retry(), SILENCE_TIMEOUT_MS);
  }

  #disconnect() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = null;
    for (const { reject } of this.#pendingCommands.values()) {
      reject(new Error("the connection closed before the reply; the command may have run"));
    }
    this.#pendingCommands.clear();
  }

  async #retry() {
    this.#disconnect();
    this.#emit("disconnect");
    this.#restartTimer(() => this.#connect(), RETRY_INTERVAL_MS);
    // A WebSocket hides the status of a refusal. A new launch may have a new token.
    const signal = AbortSignal.timeout(SILENCE_TIMEOUT_MS);
    const response = await fetch("/", { method: "HEAD", signal }).catch(() => null);
    if (response?.status === 401) location.reload();
  }

  #restartTimer(callback, delayMs) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(callback, delayMs);
  }

  #send(message) {
    const isOpen = this.#socket?.readyState === WebSocket.OPEN;
    if (isOpen) this.#socket.send(JSON.stringify(message));
    return isOpen;
  }

  #emit(name, value) {
    return Promise.all((this.#listeners.get(name) ?? []).map((listener) => listener(value)));
  }

  #onMessage(data) {
    this.#restartTimer(() => this.#retry(), SILENCE_TIMEOUT_MS);
    if (typeof data !== "string") {
      this.#receiveFrame(data).finally(() => this.#send({ is_frame_drawn: true }));
      return;
    }
    const { states = {}, id, result, error } = JSON.parse(data);
    for (const [name, value] of Object.entries(states)) {
      if (value !== null) this.#emit(name, value);
    }
    const command = this.#pendingCommands.get(id);
    this.#pendingCommands.delete(id);
    if (error === undefined) command?.resolve(result);
    else command?.reject(new Error(error));
  }

  /** Decodes one frame at a time, which keeps their order. */
  #receiveFrame(buffer) {
    const decode = async () => {
      const jsonLength = new DataView(buffer).getUint32(0);
      const frame = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, jsonLength)));
      frame.image = await createImageBitmap(new Blob([new Uint8Array(buffer, 4 + jsonLength)]));
      await this.#emit("frame", frame);
    };
    return (this.#decoding = this.#decoding.then(decode, decode));
  }
}

export const connection = new Connection();
