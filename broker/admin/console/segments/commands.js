// Roll, expire and compact. The two that remove records first say what will go.

import { get, post } from "../base/api.js";
import { h } from "../base/dom.js";
import { useLoaded, usePolled } from "../base/polling.js";
import { counted, size, sum, visible } from "../base/words.js";
import { Action, ActionForm, Command } from "../parts/actions.js";
import { loaded } from "../parts/notices.js";

export function Commands({ topic: { name, policy } }) {
  async function roll() {
    const report = await post(["topics", name, "roll"]);
    return withNotes(`Closed ${segmentsIn(report)}.`, report);
  }
  return [
    h(Command, { label: "Roll now", run: roll }),
    h(Action, { label: "Expire now", form: Expire, topic: name }),
    policy.includes("compact") && h(Action, { label: "Compact now", form: Compact, topic: name }),
  ];
}

function Expire({ topic, close }) {
  const preview = usePolled((signal) => get(["topics", topic, "explain"], {}, signal), []);
  async function run() {
    const report = await post(["topics", topic, "expire"]);
    return withNotes(`Deleted ${segmentsIn(report)} and freed ${size(report.freed_bytes)}.`, report);
  }
  return h(ActionForm, { title: `Expire ${topic} now?`, verb: "Expire", destroys: true,
    ready: Boolean(preview.data), run, close },
    loaded(preview, ({ partitions }) => {
      const expired = partitions.flatMap((each) => each.segments).filter((each) => each.expired);
      const [count, bytes] = [counted(expired.length, "segment"), size(sum(expired, (each) => each.size))];
      return h("p", {}, expired.length ? `This deletes ${count} past retention on this broker: ${bytes}.`
        : "No segment on this broker is past its retention at the moment.");
    }));
}

function Compact({ topic, close }) {
  const question = { what_if: { "min.cleanable.dirty.ratio": 0 } };
  const preview = useLoaded(() => post(["topics", topic, "explain"], question), []);
  async function run() {
    const report = await post(["topics", topic, "compact"]);
    return withNotes(removed(report), report);
  }
  return h(ActionForm, { title: `Compact ${topic} now?`, verb: "Compact", destroys: true, run, close },
    h("p", {}, "On this broker, this removes each record whose key has a later one, ",
      "and tombstones that have had their time."),
    h("div.preview", {}, loaded(preview, ({ partitions }) => h("p", {},
      `The closed segments would lose ${size(sum(partitions, (each) => each.compactable_bytes))}. `,
      "The active ones are closed first, and compacted too."))));
}

export function removed(report) {
  return `Removed ${counted(report.records_removed, "record")} and freed ${size(report.freed_bytes)}.`;
}

function segmentsIn(report) {
  return counted(sum(report.partitions, (each) => each.segments), "segment");
}

function withNotes(summary, { partitions, elsewhere }) {
  const notes = partitions.filter((each) => each.note).map((each) =>
    `Partition ${each.partition}: ${visible(each.note)}`);
  if (elsewhere.length) notes.unshift(`That leaves out ${counted(elsewhere.length, "partition")} on other brokers.`);
  return [summary, ...notes].join("\n");
}
