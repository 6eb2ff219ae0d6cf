// A modal dialog. The browser keeps the focus inside it, and closes it on Escape.

import { h, useLayoutEffect, useRef } from "../base/dom.js";

export function Dialog({ title, close, wide, children }) {
  const element = useRef();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    return () => dialog.close(); // which gives the focus back
  }, []);
  const onClose = ({ target }) => target.isConnected && close();
  return h("dialog", { ref: element, class: wide ? "broad" : "", "aria-label": title, onClose },
    h("h2", {}, title), children);
}
