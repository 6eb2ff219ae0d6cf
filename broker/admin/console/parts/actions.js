// Buttons that change something. Each runs once however it is clicked, and reports what it did.

import { useBroker } from "../base/broker.js";
import { h, useRef, useState } from "../base/dom.js";
import { refresh } from "../base/polling.js";
import { Dialog } from "./dialog.js";
import { failure } from "./notices.js";

// For what loses nothing, and so need not ask. `run` returns a sentence.
export function Command({ label, run }) {
  const { mayWrite, report } = useBroker();
  const [busy, start] = useOnce(run, (error) => report({ text: error.message, failed: true }));
  return mayWrite
    && h("button.button", { type: "button", "aria-disabled": busy, onClick: firstClick(start) }, label);
}

// Opens `form`, a component that draws an `ActionForm` and gets the other properties and `close`.
export function Action({ label, name, kind, form, readOnly, ...rest }) {
  const [isOpen, setOpen] = useState(false);
  return (useBroker().mayWrite || readOnly) && [
    h("button.button", { type: "button", class: kind, "aria-label": name,
      onClick: firstClick(() => setOpen(true)) }, label),
    isOpen && h(form, { ...rest, close: () => setOpen(false) }),
  ];
}

// `run` gets the fields' values by name, and returns a sentence. Without `verb` it only shows.
export function ActionForm({ title, verb, destroys, ready = true, run, close, wide, children }) {
  const { report } = useBroker();
  const [error, setError] = useState(null);
  const form = useRef();
  const [busy, start] = useOnce(async () => {
    setError(null);
    const text = await run(Object.fromEntries(new FormData(form.current)));
    close();
    return text;
  }, (cause) => (form.current?.isConnected ? setError(cause)
    : report({ text: cause.message, failed: true })));

  function onSubmit(event) {
    event.preventDefault();
    if (verb && ready) start();
  }

  return h(Dialog, { title, close, wide },
    h("form", { ref: form, onSubmit }, children, failure(error),
      h("div.toolbar.buttons", {},
        busy && h("span.faint", {}, "Working…"),
        h("button.button", { type: "button", onClick: firstClick(close) },
          verb && !busy ? "Cancel" : "Close"),
        verb && h("button.button", {
          class: destroys ? "danger primary" : "primary", "aria-disabled": busy || !ready,
          onClick: firstClick(),
        }, verb))));
}

// The second click of a double click may land on a button that the first has brought up.
function firstClick(act) {
  return (event) => (event.detail > 1 ? event.preventDefault() : act?.());
}

function useOnce(run, onFailure) {
  const { report } = useBroker();
  const running = useRef(false); // the state below changes only with the next drawing
  const [busy, setBusy] = useState(false);
  async function start() {
    if (running.current) return;
    setBusy((running.current = true));
    try {
      report({ text: await run() });
    } catch (error) {
      onFailure(error);
    }
    setBusy((running.current = false));
    refresh();
  }
  return [busy, start];
}
