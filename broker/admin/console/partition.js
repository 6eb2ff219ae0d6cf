// A partition's card: its figures, its replicas, its strip, and why the chosen segment is there.

import { fill, h, link } from "./dom.js";
import { blocksOf, STATES, Strip } from "./strip.js";
import { counted, number, size, span, visible } from "./words.js";

const REASONS = { roll: "Roll", compaction: "Compaction", tombstones: "Tombstones", retention: "Retention" };

export class PartitionCard {
  constructor(topic) {
    this.topic = topic;
    this.chosen = null;
    this.heading = h("div");
    this.why = h("div");
    this.strip = new Strip((id) => {
      this.chosen = id === this.chosen ? null : id;
      this.update(...this.latest);
    });
    this.element = h("section.card", {}, this.heading, this.strip.element, this.why);
  }

  update(partition, scale, positions, now) {
    this.latest = [partition, scale, positions, now];
    const facts = [size(partition.size), counted(partition.segments.length, "segment")];
    if (partition.dirty_ratio !== null) facts.push(`dirty ratio ${partition.dirty_ratio.toFixed(2)}`);
    const warnings = [
      !partition.online && "This replica is offline until the broker restarts.",
      partition.uncleanable && `The last round of compaction failed: ${partition.uncleanable}`,
    ];
    fill(this.heading,
      h("div.row", {},
        h("h2", {}, `Partition ${partition.partition}`),
        h("span.faint", {}, facts.join(" · ")),
        h("span.row.push", {}, replicaTags(partition))),
      warnings.map((text) => text && h("p.notice", {}, text)));
    this.strip.update(partition, scale, positions, this.chosen);
    // Below the strip, because on a busy topic it comes and goes.
    const heldBack = partition.held_back && h("p.notice", {}, partition.held_back);
    fill(this.why, this.chosen !== null && h("div.why", {}, this.explain(partition, now)), heldBack);
  }

  explain(partition, now) {
    const block = blocksOf(partition).find((each) => each.id === this.chosen);
    if (!block) {
      const text = this.chosen === "deleted" ? "Those files have been unlinked."
        : `Segment ${this.chosen} has been deleted, or merged into the one before it.`;
      return h("span.faint", {}, text);
    }
    const state = h("span", {}, h(`i.swatch.${block.state}`), STATES[block.state]);
    if (!block.segment) {
      const rows = partition.deleted.map((files) => [
        h("dt", {}, size(files.size)),
        h("dd", {}, h("span.data", {}, files.names[0]), countdown(files.unlink_ms, now)),
      ]);
      const text = "They have left the log, and wait out file.delete.delay.ms.";
      return [h("div.row", {}, h("h2", {}, "Deleted files"), state, h("span.faint", {}, text)), h("dl", {}, rows)];
    }
    const { base_offset: first, end_offset: end, age_ms: age } = block.segment;
    const facts = [end > first ? `offsets ${number(first)} to ${number(end - 1)}` : "no records", size(block.size)];
    if (age !== null) facts.push(age < 0 ? `dated ${span(-age)} ahead` : `youngest record ${span(age)} old`);
    const records = link("Records", "topics", this.topic, "records", partition.partition, first);
    const rows = Object.entries(REASONS).map(([field, title]) => {
      const reason = block.segment[field];
      return reason && [h("dt", {}, title), h("dd", {}, visible(reason.text), countdown(reason.due_ms, now))];
    });
    return [
      h("div.row", {}, h("h2", {}, `Segment ${first}`), state, h("span.faint", {}, facts.join(" · ")), h("span.push", {}, records)),
      h("dl", {}, rows),
    ];
  }
}

export function countdown(due, now) {
  return due !== null && h("span.tag", {}, due > now ? `in ${span(Math.max(due - now, 1000))}` : "at the next check");
}

function replicaTags({ replicas, leader }) {
  if (replicas.length < 2) return null;
  return replicas.map(({ broker, in_sync: inSync, lag }) => {
    const role = broker === leader ? "leads" : `${inSync ? "in sync" : "out of sync"}, lag ${number(lag)}`;
    return h(inSync ? "span.tag" : "span.tag.bad", {}, `broker ${broker} ${role}`);
  });
}
