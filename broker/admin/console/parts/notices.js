// Small things that many pages show: failures, figures, countdowns.

import { NoAnswer } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h } from "../base/dom.js";
import { span, visible } from "../base/words.js";

export function failure(error) {
  return error && h("p.notice.bad", { role: "alert" }, visible(error.message));
}

// Draws `view(data)` of something that is polled or loaded, under whatever keeps it from being fresh.
export function Loaded({ state: { data, error, late }, view }) {
  const isToldAbove = useBroker().stale && (error instanceof NoAnswer || !error);
  const isGone = error?.status === 404;
  return [
    !isToldAbove && failure(error),
    !isToldAbove && !error && late && data !== undefined
      && h("p.notice", {}, "The broker is slow to answer, so these figures are old."),
    data === undefined ? !error && h("p.empty.loading", {}, "Loading…") : !isGone && view(data),
  ];
}

export function loaded(state, view) {
  return h(Loaded, { state, view });
}

// Each is a title, a value, and perhaps something to go beside it.
export function figures(...each) {
  return h("div.figures", {}, each.filter(Boolean).map(([title, value, beside]) =>
    h("div.card", {}, h("span.faint", {}, title), h("div.row", {}, h("strong", {}, value), beside))));
}

export function section(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", {}, title), ...children);
}

export function countdown({ due_ms: due, certain = true }, now) {
  return due !== null && h(Countdown, { ms: due - now, certain });
}

function Countdown({ ms, certain }) {
  const text = ms > 0 ? `in ${certain ? "" : "about "}${span(Math.max(ms, 1000))}` : "at the next check";
  return !useBroker().stale && h("span.tag", {}, text);
}
