// Moving a group's offsets, and deleting it.

import { address, go } from "../base/address.js";
import { post, send } from "../base/api.js";
import { h, useState } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { counted, named, number, parseMoment, sum } from "../base/words.js";
import { ActionForm } from "../parts/actions.js";
import { choice, field } from "../parts/fields.js";
import { loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { topicsOf } from "./list.js";

const TARGETS = Object.entries({
  earliest: "The start", latest: "The end", time: "A time", offset: "An offset", shift: "Some offsets further",
});
const DETAILS = {
  time: ["Time (UTC)", { placeholder: "2026-03-01 12:00" }],
  offset: ["Offset", { type: "number", min: 0 }],
  shift: ["Offsets", { type: "number", placeholder: "-100 goes back" }],
};
const COLUMNS = [
  { title: "Topic", kind: "name", value: (each) => each.topic },
  { title: "Partition", kind: "number", value: (each) => each.partition },
  {
    title: "From", kind: "number", cell: (each) => (each.previous === null ? "none" : number(each.previous)),
  },
  { title: "To", kind: "number", value: (each) => each.offset },
];

export function ResetOffsets({ group, close }) {
  const [given, setGiven] = useState({ topic: "", partition: "", target: "earliest", detail: "" });
  const set = (name, more) =>
    ({ value: given[name], onInput: ({ target }) => setGiven({ ...given, [name]: target.value, ...more }) });
  const isComplete = !DETAILS[given.target] || given.detail !== "";
  const preview = useLoaded(async () =>
    isComplete && post(["group", "reset"], { id: group.id, dry_run: true, ...questionOf(given) }), [given]);
  const moves = preview.data?.offsets ?? [];

  // It commits what the preview showed, though the log may have grown since.
  async function run() {
    const offsets = moves.map(({ topic, partition, offset }) => ({ topic, partition, offset }));
    return `Moved ${counted((await post(["group", "reset"], { id: group.id, offsets })).offsets.length, "offset")}.`;
  }

  const distance = (sign) =>
    sum(moves, (each) => Math.max(sign * (each.offset - (each.previous ?? each.offset)), 0));
  const [label, properties] = DETAILS[given.target] ?? [];
  const ready = moves.length > 0 && group.members.length === 0;
  return h(ActionForm,
    { title: `Reset ${named(group.id)}`, verb: "Reset", destroys: true, ready, run, close },
    mustBeEmpty(group),
    h("div.fields", {},
      choice("Topic", set("topic", { partition: "" }),
        [["", "All that it reads"], ...topicsOf(group.offsets).map((each) => [each, each])]),
      field("Partition",
        { type: "number", min: 0, placeholder: "all", disabled: !given.topic, ...set("partition") })),
    h("div.fields", {},
      choice("Move to", set("target", { detail: "" }), TARGETS),
      label && field(label, { key: label, ...properties, ...set("detail") })),
    h("div.preview", {}, isComplete && loaded(preview, () => [
      h("p.notice", { role: "status" },
        `It will skip ${counted(distance(1), "offset")}, and read ${number(distance(-1))} again.`),
      h("div.scrolls", {},
        h(Table, { columns: COLUMNS, rows: moves, id: (each) => `${each.topic}-${each.partition}` })),
    ])));
}

function questionOf({ topic, partition, target, detail }) {
  const where = DETAILS[target]
    ? { [target]: target === "time" ? parseMoment(detail.trim()) : Number(detail) } : { to: target };
  return { topic: topic || undefined, partition: partition ? Number(partition) : undefined, ...where };
}

export function DeleteGroup({ group, close }) {
  async function run() {
    await send("DELETE", ["group"], { id: group.id });
    go(address(["groups"]));
    return `Deleted ${named(group.id)}.`;
  }
  const topics = topicsOf(group.offsets).join(", ");
  return h(ActionForm, { title: `Delete ${named(group.id)}?`, verb: "Delete", destroys: true,
    ready: group.members.length === 0, run, close },
    mustBeEmpty(group),
    h("p", {}, topics ? `Its offsets in ${topics} go for good. ` : "It has no offsets. ",
      "A consumer that joins it again starts where its auto.offset.reset says."));
}

function mustBeEmpty({ members }) {
  return members.length > 0
    && h("p.notice.bad", {}, `It has ${counted(members.length, "member")}. Stop them first.`);
}
