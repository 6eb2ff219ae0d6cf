// Consumer groups, and how far behind each is.

import { get } from "./api.js";
import { fill, h, link, table } from "./dom.js";
import { moment, number, visible } from "./words.js";

const IN_PART = "These are the groups that this broker coordinates. " +
  "`cordwood groups list` asks the whole cluster.";

export function groupsPage() {
  const list = h("div");
  async function refresh() {
    const { groups, complete } = await get(["groups"]);
    const rows = groups.map((group) => [
      link(nameOf(group.id), "groups", group.id),
      h("span.tag", {}, group.state),
      group.type,
      [...new Set(group.offsets.map((each) => each.topic))].join(", "),
      group.members.length,
      number(group.lag),
    ]);
    const headings = ["Group", "State", "Protocol", "Topics", ">Members", ">Lag"];
    fill(list, !complete && h("p.notice", {}, IN_PART), h("div.card", {}, table(headings, rows, "No groups yet.")));
  }
  return { element: h("div", {}, h("h1", {}, "Groups"), list), refresh };
}

export function groupPage(id) {
  const [heading, offsets, members] = [h("div.row"), h("div.card"), h("div.card")];
  async function refresh() {
    const group = await get(["groups", id]);
    fill(heading, h("h1", {}, nameOf(id)), h("span.tag", {}, group.state),
      h("span.faint", {}, `${group.type} protocol · lag ${number(group.lag)}`));
    fill(offsets, table(
      ["Topic", ">Partition", ">Offset", ">End", ">Lag", ">Committed (UTC)"],
      group.offsets.map((each) => [
        link(each.topic, "topics", each.topic),
        ...[each.partition, each.offset, each.end_offset, each.lag].map(number),
        h("span.faint", {}, moment(each.committed_ms)),
      ]),
      "It has committed no offsets."));
    fill(members, table(
      ["Member", "Client", "Host", "Partitions"],
      group.members.map((each) => [
        h("span.data", {}, visible(each.id)),
        h("span.data", {}, visible(each.client_id)),
        each.host,
        Object.entries(each.partitions ?? {}).map(([topic, indexes]) =>
          h("div", {}, `${visible(topic)}: ${indexes.join(", ")}`)),
      ]),
      "It has no members."));
  }
  return { element: h("div", {}, heading, offsets, members), refresh };
}

function nameOf(id) {
  return visible(id) || "(no name)";
}
