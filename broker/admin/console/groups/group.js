// One group: its members, and how far it has read.

import { address } from "../base/address.js";
import { get } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named, number, ranges, span, visible } from "../base/words.js";
import { Action } from "../parts/actions.js";
import { figures, loaded, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { note, trend } from "../parts/trend.js";
import { DeleteGroup, ResetOffsets } from "./changes.js";
import { lagName, partitionsOf, stateTag, topicsOf } from "./list.js";

export const MEMBER_COLUMNS = [
  { title: "Client", kind: "name", value: (member) => named(member.client_id) },
  { title: "Host", kind: "tight", value: (member) => member.host },
  {
    title: "Member id", value: (member) => member.id,
    cell: (member) => h("span.data", {}, visible(member.instance_id ?? member.id)),
  },
];
const ASSIGNMENT = { title: "Partitions", cell: ({ partitions }) => h("div", {}, assignment(partitions)) };

export function GroupPage({ name }) {
  const { now_ms: now } = useBroker();
  const state = usePolled(async (signal) => {
    const group = await get(["group"], { id: name }, signal)
      .catch((error) => tryAsQueue(name, error, signal));
    note([[lagName(group), group.lag]]);
    return group;
  }, [name]);
  const group = state.error?.status !== 404 && state.data;
  return [
    h("div.heading", {}, h("h1", {}, named(name)),
      group && [stateTag(group), h("span.faint", {}, `${group.type} protocol`), h("span.row.push", {},
        h(Action, { label: "Reset offsets", form: ResetOffsets, group }),
        h(Action, { label: "Delete group", kind: "danger", form: DeleteGroup, group }))]),
    loaded(state, () => [
      figures(["Lag", number(group.lag), trend(lagName(group))], ["Members", group.members.length],
        ["Topics", topicsOf(partitionsOf(group)).length]),
      section("Members", h(Table, {
        name: "members", columns: [...MEMBER_COLUMNS, ASSIGNMENT], rows: group.members,
        id: (member) => member.id, empty: "No consumer is in this group now.",
      })),
      section("Offsets", h(Table, {
        name: "offsets", columns: offsetColumns(group, now), rows: partitionsOf(group), filter: "Filter offsets",
        id: (each) => `${each.topic}-${each.partition}`, empty: "It has committed no offsets.",
      })),
    ]),
  ];
}

// Retention names groups of either kind, and links here.
async function tryAsQueue(id, error, signal) {
  const queue = error.status === 404 && await get(["queue"], { id }, signal).catch(() => null);
  if (queue) location.replace(address(["queues", id]));
  throw error;
}

function assignment(partitions) {
  const entries = Object.entries(partitions ?? {});
  if (!entries.length) return h("span.faint", {}, partitions ? "none" : "not a consumer's");
  return entries.map(([topic, indexes]) => h("div", {}, `${topic}: ${ranges(indexes)}`));
}

function offsetColumns({ members }, now) {
  const ownerOf = ({ topic, partition }) => members.find(({ partitions }) =>
    Object.hasOwn(partitions ?? {}, topic) && partitions[topic].includes(partition));
  const unread = ({ topic, partition, offset }) => (offset < 0 ? "none"
    : link(number(offset), ["topics", topic, "records"], { partition, offset, order: "oldest" }));
  return [
    {
      title: "Topic", kind: "name", value: (each) => each.topic,
      cell: ({ topic }) => link(topic, ["topics", topic]),
    },
    { title: "Partition", value: (each) => each.partition },
    { title: "Client", value: (each) => visible(ownerOf(each)?.client_id ?? "–") },
    {
      title: "Committed", kind: "tight",
      cell: ({ committed_ms: at }) => (at > 0 ? `${span(Math.max(now - at, 0))} ago` : "–"),
    },
    { title: "Offset", kind: "number", value: (each) => each.offset, cell: unread },
    { title: "End", kind: "number", value: (each) => each.end_offset },
    { title: "Lag", kind: "number", value: (each) => each.lag },
    {
      title: "Oldest unread", kind: "number", value: (each) => each.lag_ms,
      cell: (each) => (each.lag_ms ? span(each.lag_ms) : "–"),
    },
  ];
}
