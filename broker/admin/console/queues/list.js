// Share groups, with what they have yet to do.

import { get } from "../base/api.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named, span } from "../base/words.js";
import { stateTag } from "../groups/list.js";
import { loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";

// A queue has these, and so has each of its partitions.
export const FIGURES = [
  { title: "Waiting", kind: "number", value: (each) => each.waiting },
  { title: "In flight", kind: "number", value: (each) => each.in_flight },
  { title: "Backing off", kind: "number", value: (each) => each.backing_off },
  { title: "Dead", kind: "number", value: (each) => each.dead },
  {
    title: "Oldest", kind: "number", value: (each) => each.oldest_age_ms,
    cell: ({ oldest_age_ms: age }) => (age === null ? "–" : span(age)),
  },
];
const COLUMNS = [
  {
    title: "Queue", kind: "name", value: (queue) => queue.id,
    cell: ({ id }) => link(named(id), ["queues", id]),
  },
  { title: "State", value: (queue) => queue.state, cell: stateTag },
  { title: "Members", kind: "number", value: (queue) => queue.members.length },
  ...FIGURES,
];

export function QueuesPage() {
  const state = usePolled((signal) => get(["queues"], {}, signal), []);
  return [
    h("div.heading", {}, h("h1", {}, "Queues")),
    loaded(state, ({ queues, complete }) => [
      !complete && h("p.notice", {}, "Queues may be missing, because a broker does not answer."),
      h("div.card", {}, h(Table, {
        name: "queues", columns: COLUMNS, rows: queues, id: (queue) => queue.id, filter: "Filter queues",
        empty: "No queues yet. A share consumer makes one when it joins.",
      })),
    ]),
  ];
}
