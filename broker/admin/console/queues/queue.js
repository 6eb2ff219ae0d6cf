// One share group: its backlog, its members, and its dead letters.

import { get, post } from "../base/api.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { counted, named, number } from "../base/words.js";
import { MEMBER_COLUMNS } from "../groups/group.js";
import { stateTag } from "../groups/list.js";
import { Action, ActionForm } from "../parts/actions.js";
import { field } from "../parts/fields.js";
import { figures, loaded, section } from "../parts/notices.js";
import { contentOf, Table } from "../parts/table.js";
import { note, trend } from "../parts/trend.js";
import { FIGURES } from "./list.js";

const COLUMNS = [
  {
    title: "Topic", kind: "name", value: (each) => each.topic,
    cell: ({ topic }) => link(topic, ["topics", topic]),
  },
  { title: "Partition", value: (each) => each.partition },
  {
    title: "Start offset", kind: "number", value: (each) => each.start_offset,
    cell: ({ topic, partition, start_offset: offset }) => (offset === null ? "unknown"
      : link(number(offset), ["topics", topic, "records"], { partition, offset, order: "oldest" })),
  },
  ...FIGURES,
];

export function QueuePage({ name }) {
  const waiting = JSON.stringify(["waiting", name]);
  const state = usePolled(async (signal) => {
    const queue = await get(["queue"], { id: name }, signal);
    note([[waiting, queue.waiting]]);
    return queue;
  }, [name]);
  const queue = state.error?.status !== 404 && state.data;
  return [
    h("div.heading", {}, h("h1", {}, named(name)),
      queue && [stateTag(queue), h("span.faint", {}, "share group")]),
    loaded(state, () => [
      figures(...FIGURES.map((each, at) => [each.title, contentOf(each, queue), at === 0 && trend(waiting)])),
      section("Dead letters", deadLetters(queue)),
      section("Members", h(Table, {
        name: "members", columns: MEMBER_COLUMNS, rows: queue.members, id: (member) => member.id,
        empty: "No consumer is in this group now.",
      })),
      section("Partitions", h(Table, {
        name: "partitions", columns: COLUMNS, rows: queue.partitions,
        id: (each) => `${each.topic}-${each.partition}`,
        filter: "Filter partitions", empty: "It reads no partition yet.",
      })),
    ]),
  ];
}

function deadLetters(queue) {
  const { dead_letter_topic: topic, dead_letters: count } = queue;
  if (topic === null) return h("p.faint", {}, "It keeps none: errors.deadletterqueue.topic.name is not set.");
  return h("div.toolbar", {},
    h("span", {}, link(topic, ["topics", topic, "records"]),
      count !== null && ` has ${counted(count, "letter")} to redrive.`),
    h("span.push", {}, h(Action, { label: "Redrive", form: Redrive, queue })));
}

function Redrive({ queue: { id, dead_letters: count }, close }) {
  async function run({ limit }) {
    const { sent, skipped } = await post(["queue", "redrive"], { id, limit: Number(limit) || undefined });
    return `Sent ${counted(sent, "record")} back${skipped ? `, and skipped ${number(skipped)}` : ""}.`;
  }
  return h(ActionForm, { title: `Redrive ${named(id)}?`, verb: "Send back", run, close },
    h("p", {}, "Its dead letters go to their partitions as new records, ",
      "so other groups that read those get them again too."),
    field("How many",
      { name: "limit", type: "number", min: 1, placeholder: count ? `all ${count}` : "all" }));
}
