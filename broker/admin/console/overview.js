// The first page: the broker's figures, and its topics.

import { get } from "./api.js";
import { fill, h, link, table } from "./dom.js";
import { bytesOf, Strip } from "./strip.js";
import { policyTag } from "./topic.js";
import { number, size } from "./words.js";

const MINIATURES = 12; // each costs the broker an explanation
const MAX_ROWS = 500;

export function overviewPage() {
  const [figures, warnings, list] = [h("div.figures"), h("div"), h("div.card")];
  const filter = h("input.push", { type: "text", placeholder: "Filter", ariaLabel: "Filter topics" });
  let rows = new Map();
  let latest = [];

  // The table is rebuilt only when its topics change, so that a click never lands on nothing.
  function draw() {
    const matching = latest.filter((each) => each.name.includes(filter.value.trim()));
    const shown = matching.sort((a, b) => a.internal - b.internal).slice(0, MAX_ROWS);
    if (!list.firstChild || shown.map((each) => each.name).join() !== [...rows.keys()].join()) {
      rows = new Map(shown.map(({ name }) => [name, { strip: new Strip(), cells: [0, 1, 2].map(() => h("span")) }]));
      const headings = ["Topic", "Policy", "Partition 0", ">Partitions", ">Size here"];
      const lines = Array.from(rows, ([name, { strip, cells: [policy, ...counts] }]) =>
        [link(name, "topics", name), policy, strip.element, ...counts]);
      const none = latest.length ? "No topic matches." : "No topics yet. Try: cordwood produce hello world";
      list.replaceChildren(table(headings, lines, none));
    }
    for (const topic of shown) {
      const contents = [policyTag(topic), number(topic.partition_count), size(topic.size)];
      rows.get(topic.name).cells.forEach((cell, at) => fill(cell, contents[at]));
    }
    list.querySelector(":scope > .notice")?.remove();
    if (matching.length > MAX_ROWS) list.append(h("p.notice", {}, `The first ${MAX_ROWS}. Use the filter for others.`));
  }

  async function refresh({ cleanup, directories, unwell }) {
    latest = (await get(["topics"])).topics;
    const total = (values) => size(values.reduce((sum, each) => sum + each, 0));
    fill(figures, [
      ["In logs", total(latest.map((each) => each.size))],
      ["Reclaimed since the start", total(Object.values(cleanup.reclaimed_bytes))],
      ["Awaiting unlink", size(cleanup.deleted_bytes)],
      ["Least free disk", size(Math.min(...directories.map((each) => each.free_bytes)))],
    ].map(([title, value]) => h("div.card", {}, h("span.faint", {}, title), h("strong", {}, value))));
    fill(warnings,
      unwell.slice(0, MAX_ROWS).map((each) => h("p.notice.bad", {}, each.text)),
      directories.map((each) => each.full && h("p.notice.bad", {}, `${each.path} is full, and refuses writes.`)),
      Object.entries(cleanup.uncleanable).map(([name, cause]) => h("p.notice", {}, `${name} cannot be compacted: ${cause}`)));
    draw();
    await Promise.allSettled([...rows].slice(0, MINIATURES).map(async ([name, { strip }]) => {
      const [partition] = (await get(["topics", name, "explain"], { partition: 0 })).partitions;
      if (partition) strip.update(partition, bytesOf(partition));
    }));
  }

  filter.oninput = draw;
  const heading = h("div.row", {}, h("h1", {}, "Topics"), filter);
  return { element: h("div", {}, heading, figures, warnings, list), refresh };
}
