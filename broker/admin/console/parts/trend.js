// How a number has moved lately. The samples are this page's own, taken while it is open.

import { h } from "../base/dom.js";

const KEPT_MS = 5 * 60e3;
const [WIDTH, HEIGHT] = [70, 18];

const histories = new Map();

// `values` are pairs of a name and its number now, which may be null.
export function note(values) {
  const now = Date.now();
  for (const [name, value] of values) {
    if (value !== null) histories.set(name, [...samplesOf(name), [now, value]]);
  }
  for (const [name, samples] of histories) {
    if (samples.at(-1)[0] < now - KEPT_MS) histories.delete(name);
  }
}

export function samplesOf(name) {
  const oldest = Date.now() - KEPT_MS;
  return (histories.get(name) ?? []).filter(([at]) => at >= oldest);
}

// Drawn up from zero, so that a small wobble looks small.
export function sparkline(samples) {
  const [first, last] = [samples[0]?.[0], samples.at(-1)?.[0]];
  const most = Math.max(...samples.map(([, value]) => value), 1);
  const points = samples.map(([at, value]) =>
    `${(WIDTH * (at - first)) / (last - first)},${HEIGHT - 1 - ((HEIGHT - 2) * value) / most}`);
  return h("svg.sparkline", { width: WIDTH, height: HEIGHT, "aria-hidden": true }, last > first && [
    h("polygon", { points: [`0,${HEIGHT}`, ...points, `${WIDTH},${HEIGHT}`].join(" ") }),
    h("polyline", { points: points.join(" ") }),
  ]);
}

// The line, and a word for the last minute of it.
export function trend(name) {
  const samples = samplesOf(name);
  const recent = samples.filter(([at]) => at >= Date.now() - 60e3).map(([, value]) => value);
  const word = recent.length > 1 && ["falling", "steady", "rising"][Math.sign(recent.at(-1) - recent[0]) + 1];
  return h("span.trend", {}, sparkline(samples), h("span.faint", {}, word));
}
