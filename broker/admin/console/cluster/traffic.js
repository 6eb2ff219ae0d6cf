// This broker's traffic. The API gives totals, and rates come from two of its answers.

import { useBroker } from "../base/broker.js";
import { h } from "../base/dom.js";
import { number, size, sum } from "../base/words.js";
import { figures, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { note, samplesOf, sparkline } from "../parts/trend.js";

const RATES = {
  request_bytes: ["Received", (bytes) => `${size(bytes)}/s`],
  response_bytes: ["Sent", (bytes) => `${size(bytes)}/s`],
  requests: ["Requests", (count) => `${number(Math.round(count))}/s`],
};
const COLUMNS = [
  { title: "API", kind: "name", value: (each) => each.api },
  { title: "Requests", kind: "number", value: (each) => each.requests },
  {
    title: "Received", kind: "number", value: (each) => each.request_bytes,
    cell: (each) => size(each.request_bytes),
  },
  {
    title: "Sent", kind: "number", value: (each) => each.response_bytes,
    cell: (each) => size(each.response_bytes),
  },
];

let last = null;

export function noteTraffic({ apis }) {
  const [now, before] = [{ at: Date.now(), apis }, last];
  const seconds = before && (now.at - before.at) / 1000;
  if (before && seconds < 0.5) return;
  last = now;
  // A restart takes the totals back to zero.
  const growth = (name) => Math.max(sum(apis, (each) => each[name]) - sum(before.apis, (each) => each[name]), 0);
  if (before) note(Object.keys(RATES).map((name) => [name, growth(name) / seconds]));
}

export function Rates() {
  const rates = Object.entries(RATES).map(([name, [title, show]]) => {
    const samples = samplesOf(name);
    return [title, samples.length ? show(samples.at(-1)[1]) : "–", sparkline(samples)];
  });
  return figures(...rates, ["Connections", number(useBroker().traffic.connections)]);
}

export function Requests() {
  return section("Requests since the start", h(Table, {
    name: "apis", columns: COLUMNS, rows: useBroker().traffic.apis, id: (each) => each.api,
    empty: "No Kafka client has called yet.",
  }));
}
