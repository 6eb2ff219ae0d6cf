// This broker and its cluster: health, traffic, disks, replicas and open transactions.

import { get, post } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { counted, named, ranges, size, span } from "../base/words.js";
import { Command } from "../parts/actions.js";
import { loaded, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { replicaTags } from "../topics/partitions.js";
import { Bucket } from "./bucket.js";
import { Warnings } from "./health.js";
import { Rates, Requests } from "./traffic.js";

const DISK_COLUMNS = [
  { title: "Directory", kind: "name", cell: (each) => h("span.data", {}, each.path) },
  {
    title: "In use", kind: "picture",
    cell: ({ total_bytes: total, free_bytes: free }) =>
      h("progress", { max: total, value: total - free, "aria-label": "In use" }),
  },
  { title: "Free", kind: "number", cell: (each) => size(each.free_bytes) },
  { title: "Disk", kind: "number", cell: (each) => size(each.total_bytes) },
];
const SHORT_COLUMNS = [
  {
    title: "Partition", kind: "name", value: (each) => `${each.topic}-${each.partition}`,
    cell: ({ topic, partition }) => link(`${topic}-${partition}`, ["topics", topic], { from: partition }),
  },
  { title: "Replicas", cell: (each) => h("span.row", {}, replicaTags(each)) },
];

export function ClusterPage() {
  const { node_id: id, cluster_id: cluster, version, unwell, directories, cleanup, bucket } = useBroker();
  const isWell = unwell.length === 0;
  return [
    h("div.heading", {}, h("h1", {}, `Broker ${id}`),
      h("span.tag", { class: isWell ? "good" : "bad" }, isWell ? "healthy" : "unwell"),
      h("span.faint", {}, `cordwood ${version} · cluster ${cluster}`),
      h("span.row.push", {},
        h(Command, { label: "Check for damage", run: verify }),
        !cleanup.paused && h(Command, { label: "Pause cleanup", run: pause }))),
    h(Warnings),
    h(Rates),
    section("Disks", h(Table, { columns: DISK_COLUMNS, rows: directories, id: (each) => each.path })),
    bucket && h(Bucket),
    h(Replicas),
    h(Transactions),
    h(Requests),
  ];
}

async function verify() {
  const found = await post(["verify"]);
  const repaired = found.repaired.length ? `Repaired ${found.repaired.join(", ")}.` : "Found no new damage.";
  return `Checked ${size(found.size)} in ${counted(found.partitions, "partition")}. ${repaired}`;
}

async function pause() {
  await post(["cleanup", "pause"]);
  return "Paused retention and compaction on every broker.";
}

function Replicas() {
  const { brokers, node_id: own } = useBroker();
  const state = usePolled((signal) => get(["replicas"], {}, signal), []);
  return section("Brokers and replicas", loaded(state, ({ brokers: counts, under_replicated: short }) => {
    const count = (title, name) => ({ title, kind: "number",
      cell: ({ node_id: id }) => counts.find((each) => each.node_id === id)?.[name] ?? 0 });
    const columns = [
      { title: "Broker", kind: "name", cell: ({ node_id: id }) => `${id}${id === own ? " (this one)" : ""}` },
      {
        title: "State",
        cell: ({ running }) =>
          h("span.tag", { class: running ? "good" : "bad" }, running ? "running" : "down"),
      },
      { title: "Rack", cell: (each) => each.rack ?? "–" },
      count("Leads", "leads"), count("Replicas", "replicas"), count("Out of sync", "out_of_sync"),
    ];
    return [
      h(Table, { columns, rows: brokers, id: (each) => each.node_id }),
      short.length > 0 && [
        h("h3.bad", {},
          `${counted(short.length, "partition")} without a leader or with a replica out of sync`),
        h(Table, { name: "short", columns: SHORT_COLUMNS, rows: short, id: SHORT_COLUMNS[0].value }),
      ],
    ];
  }));
}

function Transactions() {
  const { now_ms: now } = useBroker();
  const state = usePolled((signal) => get(["transactions"], {}, signal), []);
  const columns = [
    { title: "Transactional id", kind: "name", value: (each) => named(each.id) },
    { title: "State", value: (each) => each.state },
    {
      title: "Partitions",
      cell: ({ partitions }) => h("div", {},
        Object.entries(partitions).map(([topic, indexes]) => h("div", {}, `${topic}: ${ranges(indexes)}`))),
    },
    {
      title: "Open for", kind: "number", value: (each) => now - each.started_ms,
      cell: (each) => span(Math.max(now - each.started_ms, 0)),
    },
    {
      title: "Timeout", kind: "number", value: (each) => each.timeout_ms,
      cell: (each) => span(each.timeout_ms),
    },
  ];
  return section("Open transactions", loaded(state, ({ transactions, complete }) => [
    !complete && h("p.notice", {}, "Some may be missing, because a broker does not answer."),
    h(Table, { name: "transactions", columns, rows: transactions, id: (each) => each.id,
      empty: "No transaction is open." }),
  ]));
}
