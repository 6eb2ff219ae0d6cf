// The first page: the broker's figures, and its topics.

import { get } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { size, sum } from "../base/words.js";
import { Warnings } from "../cluster/health.js";
import { Action } from "../parts/actions.js";
import { figures, loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { Miniature } from "../segments/strip.js";
import { CreateTopic } from "./changes.js";
import { policyTag } from "./topic.js";

const COLUMNS = [
  {
    title: "Topic", kind: "name", value: (topic) => topic.name,
    cell: ({ name }) => link(name, ["topics", name]),
  },
  { title: "Policy", value: (topic) => topic.policy, cell: policyTag },
  { title: "Partition 0", kind: "picture", cell: ({ name }) => h(Miniature, { name }) },
  { title: "Partitions", kind: "number", value: (topic) => topic.partition_count },
  { title: "Size here", kind: "number", value: (topic) => topic.size, cell: (topic) => size(topic.size) },
];

export function TopicsPage() {
  const { cleanup, directories } = useBroker();
  const state = usePolled((signal) => get(["topics"], {}, signal), []);
  return [
    h("div.heading", {}, h("h1", {}, "Topics"),
      h("span.push", {}, h(Action, { label: "Create a topic", kind: "primary", form: CreateTopic }))),
    h(Warnings),
    loaded(state, ({ topics }) => [
      figures(
        ["In logs on disk", size(sum(topics, (each) => each.local_size))],
        ["Freed since start", size(sum(Object.values(cleanup.reclaimed_bytes)))],
        ["Awaiting unlink", size(cleanup.deleted_bytes)],
        ["Least free disk", size(Math.min(...directories.map((each) => each.free_bytes)))]),
      h("div.card", {}, h(Table, {
        name: "topics", columns: COLUMNS, id: (topic) => topic.id, filter: "Filter topics",
        rows: [...topics].sort((a, b) => a.name.startsWith("_") - b.name.startsWith("_")),
        empty: "No topics yet.",
      })),
    ]),
  ];
}
