// A partition's card: its figures, its replicas, its strip, and why the chosen segment is there.

import { amend, parameters } from "../base/address.js";
import { useBroker } from "../base/broker.js";
import { h, link } from "../base/dom.js";
import { counted, named, number, size, span, visible } from "../base/words.js";
import { countdown } from "../parts/notices.js";
import { replicaTags } from "../topics/partitions.js";
import { blocksOf, LOCATIONS, STATES } from "./layout.js";
import { Strip } from "./strip.js";

const REASONS = { roll: "Roll", compaction: "Compaction", tombstones: "Tombstones", retention: "Retention" };

export function PartitionCard({ name, partition, scale, positions, now }) {
  const index = partition.partition;
  const [chosenIndex, id] = (parameters().segment ?? "").split("-");
  const chosen = chosenIndex === String(index) ? id : undefined;
  const choose = (block) => amend({ segment: block !== chosen && `${index}-${block}` });
  const losses = useBroker().unwell.filter((each) =>
    each.topic === name && each.partition === index && each.end_offset > each.first_offset);
  const facts = [size(partition.size), counted(partition.segments.length, "segment")];
  if (partition.local_size !== partition.size) facts.push(`${size(partition.local_size)} on disk`);
  if (partition.dirty_ratio !== null) facts.push(`dirty ratio ${partition.dirty_ratio.toFixed(2)}`);
  return h("section.card", {},
    h("div.row", {},
      h("h2", {}, `Partition ${index}`),
      h("span.faint", {}, facts.join(" · ")),
      partition.replicas.length > 1 && h("span.row.push", {}, replicaTags(partition))),
    h(Strip, { partition, scale, positions, losses, chosen, choose }),
    chosen !== undefined && h("div.why", {}, explain(name, partition, chosen, now)),
    // Below the strip, because on a busy topic they come and go.
    partition.uncleanable
      && h("p.notice", {}, `The last round of compaction failed: ${partition.uncleanable}`),
    partition.held_back && h("p.notice", {}, partition.held_back));
}

function explain(name, partition, chosen, now) {
  const block = blocksOf(partition).find((each) => each.id === chosen);
  if (!block) {
    return h("span.faint", {}, chosen === "deleted" ? "Those files have been unlinked."
      : `Segment ${chosen} has been deleted, or merged into the one before it.`);
  }
  const heading = (title, facts, more) => h("div.row", {},
    h("h3", {}, title), swatch(block.state), h("span.faint", {}, facts), h("span.push", {}, more));
  if (!block.segment) {
    return [
      heading("Deleted files", "They have left the log, and wait out file.delete.delay.ms."),
      h("dl", {}, partition.deleted.map((files) => [
        h("dt", {}, size(files.size)),
        h("dd", {}, h("span.data", {}, files.names[0]), countdown({ due_ms: files.unlink_ms }, now)),
      ])),
    ];
  }
  const { base_offset: first, end_offset: end, age_ms: age, held_by: holders } = block.segment;
  const facts = [end > first ? `offsets ${number(first)} to ${number(end - 1)}` : "no records",
    size(block.size)];
  if (block.segment.location in LOCATIONS) facts.push(LOCATIONS[block.segment.location]);
  if (age !== null) facts.push(age < 0 ? `dated ${span(-age)} ahead` : `youngest record ${span(age)} old`);
  const query = { partition: partition.partition, offset: first, order: "oldest" };
  return [
    heading(`Segment ${first}`, facts.join(" · "), link("Records", ["topics", name, "records"], query)),
    h("dl", {},
      Object.entries(REASONS).map(([field, title]) => {
        const reason = block.segment[field];
        return reason && [h("dt", {}, title), h("dd", {}, visible(reason.text), countdown(reason, now))];
      }),
      holders.length > 0
        && [h("dt", {}, "Held by"), h("dd.row", {}, holders.map((id) => link(named(id), ["groups", id])))]),
  ];
}

export function swatch(state) {
  return h("span", {}, h(`i.swatch.${state}`), STATES[state] ?? LOCATIONS[state]);
}
