// Describes elements for Preact. A string only ever becomes a text node, never markup.

import { h as element, options } from "../vendor/preact.js";
import { address } from "./address.js";

export { createContext, render } from "../vendor/preact.js";
export { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";

// `kind` is a component, or a tag with its classes, such as "p.notice.bad".
export function h(kind, properties = {}, ...children) {
  if (typeof kind !== "string") return element(kind, properties, ...children);
  const [tag, ...classes] = kind.split(".");
  const all = [...classes, properties.class].filter(Boolean).join(" ");
  return element(tag, { ...properties, class: all || undefined }, ...children);
}

export function link(text, parts, parameters = {}, properties = {}) {
  return h("a", { href: address(parts, parameters), ...properties }, text);
}

// A mouse button that is down holds drawing back, so that what is being clicked stays put.
let pressed = false;
let waiting = null;
const HOLD_MS = 3000; // in case the release is never heard of

options.debounceRendering = (draw) => {
  waiting = draw;
  if (pressed) setTimeout(drawWaiting, HOLD_MS);
  else queueMicrotask(drawWaiting);
};
addEventListener("pointerdown", () => (pressed = true), true);
for (const release of ["pointerup", "pointercancel", "contextmenu", "change", "keydown"]) {
  addEventListener(release, () => {
    pressed = false;
    setTimeout(drawWaiting); // after the click
  }, true);
}

// A browser drops the focus from a row that moves, and a selection from a text that changes.
function drawWaiting() {
  const [draw, focused, selection] = [waiting, document.activeElement, getSelection()];
  const endsOf = () =>
    [[selection.anchorNode, selection.anchorOffset], [selection.focusNode, selection.focusOffset]];
  const ends = selection.isCollapsed ? [] : endsOf();
  waiting = null;
  draw?.();
  if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
  const now = endsOf().flat();
  if (ends.every(([node]) => node.isConnected) && ends.flat().some((each, at) => each !== now[at])) {
    selection.setBaseAndExtent(...ends.flatMap(([node, offset]) =>
      [node, Math.min(offset, node.length ?? node.childNodes.length)]));
  }
}
