// A topic's partitions in one table, with their replicas.

import { h, link } from "../base/dom.js";
import { number, size } from "../base/words.js";
import { Table } from "../parts/table.js";

export function PartitionsTab({ topic }) {
  const to = (text, tab, query) => link(text, ["topics", topic.name, tab], query);
  const here = (title, name, show) =>
    ({ title, kind: "number", value: (each) => each[name],
      cell: (each) => (each[name] === null ? "–" : show(each[name])) });
  const columns = [
    {
      title: "Partition", kind: "name", value: (each) => each.partition,
      cell: ({ partition }) => to(partition, "segments", { from: partition }),
    },
    { title: "Replicas", cell: (each) => h("span.row", {}, replicaTags(each)) },
    here("Log start", "start_offset", number),
    here("High watermark", "high_watermark", number),
    here("Size here", "size", size),
    { title: "", kind: "action", cell: ({ partition }) => to("Records", "records", { partition }) },
  ];
  return h("div.card", {}, h(Table, {
    name: "partitions", columns, rows: topic.partitions, id: (each) => each.partition,
    filter: "Find a partition",
  }));
}

export function replicaTags({ replicas, leader }) {
  return [
    leader === null && h("span.tag.bad", {}, "no leader"),
    replicas.map(({ broker, in_sync: inSync, lag }) => {
      const follows = `${inSync ? "in sync" : "out of sync"}${lag === null ? "" : `, lag ${number(lag)}`}`;
      return h("span.tag", { class: inSync ? "" : "bad" },
        `broker ${broker} ${broker === leader ? "leads" : follows}`);
    }),
  ];
}
