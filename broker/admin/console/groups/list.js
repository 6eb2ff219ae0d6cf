// Consumer groups and their lag: all of them, or those that read one topic.

import { get } from "../base/api.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named, sum } from "../base/words.js";
import { loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { note, trend } from "../parts/trend.js";

export function GroupsPage() {
  return [h("div.heading", {}, h("h1", {}, "Groups")), h(GroupsTable)];
}

export function GroupsTable({ topic }) {
  const name = topic?.name;
  const state = usePolled(async (signal) => {
    const answer = await get(["groups"], { topic: name, cluster: true }, signal);
    note(answer.groups.map((group) => [lagName(group, name), lagIn(group, name)]));
    return answer;
  }, [name]);
  const columns = [
    {
      title: "Group", kind: "name", value: (group) => group.id,
      cell: ({ id }) => link(named(id), ["groups", id]),
    },
    { title: "State", value: (group) => group.state, cell: stateTag },
    !name && { title: "Topics", value: (group) => topicsOf(partitionsOf(group)).join(", ") },
    { title: "Members", kind: "number", value: (group) => group.members.length },
    { title: name ? "Lag in this topic" : "Lag", kind: "number", value: (group) => lagIn(group, name) },
    { title: "Trend", kind: "tight", cell: (group) => trend(lagName(group, name)) },
  ].filter(Boolean);
  return loaded(state, ({ groups, complete }) => [
    !complete && h("p.notice", {},
      "Groups may be missing, because a broker that coordinates some does not answer."),
    h("div.card", {}, h(Table, {
      name: "groups", columns, rows: groups, id: (group) => group.id, filter: "Filter groups",
      empty: name ? "No group has committed an offset in this topic."
        : "No groups yet. A consumer makes one when it joins or commits.",
    })),
  ]);
}

export function lagName(group, topic) {
  return JSON.stringify(["lag", group.id, topic]);
}

function lagIn(group, topic) {
  if (!topic) return group.lag;
  const lags = partitionsOf(group).filter((each) => each.topic === topic).map((each) => each.lag);
  return lags.includes(null) ? null : sum(lags);
}

export function partitionsOf({ offsets, uncommitted }) {
  return [...offsets, ...uncommitted.map((each) => ({ ...each, offset: -1 }))];
}

export function topicsOf(partitions) {
  return [...new Set(partitions.map((each) => each.topic))];
}

export function stateTag({ state }) {
  return h("span.tag", { class: state === "Stable" ? "good" : "" }, state);
}
