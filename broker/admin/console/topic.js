// A topic's page: its heading, and a tab each for segments, records and settings.

import { get } from "./api.js";
import { fill, h, link, table } from "./dom.js";
import { recordsTab } from "./records.js";
import { segmentsTab } from "./segments.js";
import { counted, size } from "./words.js";

const TABS = new Map([
  ["segments", ["Segments", segmentsTab]],
  ["records", ["Records", recordsTab]],
  ["settings", ["Settings", settingsTab]],
]);

export function topicPage(name, wanted, ...rest) {
  const chosen = TABS.has(wanted) ? wanted : "segments";
  const tab = TABS.get(chosen)[1](name, ...rest);
  const heading = h("div.row", {}, h("h1", {}, name));
  const links = Array.from(TABS, ([id, [title]]) =>
    Object.assign(link(title, "topics", name, id), { ariaCurrent: id === chosen }));

  const warnings = h("div");

  async function refresh({ unwell }) {
    const topic = await get(["topics", name]);
    const facts = [counted(topic.partition_count, "partition"), size(topic.size)];
    if (topic.replication_factor > 1) facts.push(`replication factor ${topic.replication_factor}`);
    fill(heading, h("h1", {}, name), policyTag(topic), h("span.faint", {}, facts.join(" · ")));
    fill(warnings, unwell.map((each) => each.topic === name && h("p.notice.bad", {}, each.text)));
    await tab.refresh(topic);
  }

  return { element: h("div", {}, heading, warnings, h("nav", {}, links), tab.element), refresh };
}

export function policyTag(topic) {
  return h("span.tag", {}, topic.policy.replace(",", " + ") || "no cleanup");
}

function settingsTab() {
  const element = h("div.card");
  function refresh({ settings }) {
    const isDefault = (setting) => setting.origin === "default";
    const rows = [...settings].sort((a, b) => isDefault(a) - isDefault(b)).map((each) => [
      each.key,
      h("span.data", {}, each.value),
      h(isDefault(each) ? "span.faint" : "strong", {}, each.origin),
    ]);
    fill(element, table(["Setting", "Value", "Where it is set"], rows));
  }
  return { element, refresh };
}
