// A topic's page: its heading, and a tab for each side of it.

import { path } from "../base/address.js";
import { get } from "../base/api.js";
import { h, link, useRef } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { counted, size } from "../base/words.js";
import { Warnings } from "../cluster/health.js";
import { GroupsTable } from "../groups/list.js";
import { Action } from "../parts/actions.js";
import { loaded } from "../parts/notices.js";
import { RecordsTab } from "../records/records.js";
import { SegmentsTab } from "../segments/segments.js";
import { AddPartitions, DeleteTopic } from "./changes.js";
import { PartitionsTab } from "./partitions.js";
import { SettingsTab } from "./settings.js";

const TABS = new Map([
  ["segments", ["Segments", SegmentsTab]],
  ["records", ["Records", RecordsTab]],
  ["partitions", ["Partitions", PartitionsTab]],
  ["groups", ["Groups", GroupsTable]],
  ["settings", ["Settings", SettingsTab]],
]);

export function TopicPage({ name }) {
  const state = usePolled((signal) => get(["topics", name], {}, signal), [name]);
  const firstId = useRef();
  firstId.current ??= state.data?.id;
  const isGone = state.error?.status === 404;
  const topic = !isGone && state.data;
  const chosen = TABS.has(path()[2]) ? path()[2] : "segments";
  return [
    h("div.heading", {}, h("h1", {}, name), topic && [policyTag(topic), h("span.faint", {}, factsOf(topic))],
      topic && !topic.internal && h("span.row.push", { key: topic.id },
        h(Action, { label: "Add partitions", form: AddPartitions, topic }),
        h(Action, { label: "Delete topic", kind: "danger", form: DeleteTopic, topic }))),
    topic && topic.id !== firstId.current
      && h("p.notice", { role: "alert" }, "This topic was deleted and created again. This is the new one."),
    isGone && state.data
      ? h("p.notice.bad", { role: "alert" },
        "This topic has been deleted. If it is created again, it will show here.")
      : loaded(state, () => h("div", { key: topic.id },
        h(Warnings, { topic: name }),
        h("nav.tabs", { "aria-label": "This topic" }, Array.from(TABS, ([id, [title]]) =>
          link(title, ["topics", name, id], {}, { "aria-current": id === chosen }))),
        h(TABS.get(chosen)[1], { topic }))),
  ];
}

function factsOf(topic) {
  return [
    counted(topic.partition_count, "partition"),
    topic.replication_factor > 1 && `replication factor ${topic.replication_factor}`,
    size(topic.size),
    topic.local_size !== topic.size && `${size(topic.local_size)} on disk`,
  ].filter(Boolean).join(" · ");
}

export function policyTag(topic) {
  return h("span.tag", {}, topic.policy.replace(",", " + ") || "no cleanup");
}
