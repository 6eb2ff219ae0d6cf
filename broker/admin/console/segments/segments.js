// A topic's partitions, live, with the commands and questions of cleanup.

import { changed, go, parameters, wholeNumber } from "../base/address.js";
import { get } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { form } from "../parts/fields.js";
import { loaded } from "../parts/notices.js";
import { stepLink } from "../parts/table.js";
import { Commands } from "./commands.js";
import { KeyHistory } from "./key.js";
import { bytesOf, LOCATIONS, STATES } from "./layout.js";
import { PartitionCard, swatch } from "./partition.js";

const PAGE = 12; // partitions

export function SegmentsTab({ topic }) {
  const { name, partition_count: count } = topic;
  const first = Math.min(wholeNumber(parameters().from), count - 1);
  const state = usePolled((signal) => load(name, first, count, signal), [first, count]);
  const unused = topic.policy.includes("compact") ? ["closed"] : ["clean", "dirty"];
  const legend = Object.keys(STATES).filter((each) => !unused.includes(each));
  if (useBroker().bucket) legend.push(...Object.keys(LOCATIONS));
  return [
    h("div.toolbar", {},
      h("span.row.legend", {}, legend.map(swatch)),
      h("span.row.push", {}, h(Commands, { topic }))),
    (count > PAGE || first > 0) && chooser(first, count),
    loaded(state, ({ partitions, elsewhere, groups, now }) => {
      const scale = Math.max(...partitions.map(bytesOf));
      return [
        partitions.map((partition) => h(PartitionCard, {
          key: partition.partition, name, partition, scale, now,
          positions: positionsIn(groups, name, partition.partition),
        })),
        elsewhere.map(({ partition, brokers }) =>
          h("p.card.faint", {},
            `Partition ${partition} has no replica here. Its brokers: ${brokers.join(", ")}.`)),
        h(KeyHistory, { topic }),
      ];
    }),
  ];
}

async function load(name, first, count, signal) {
  const questions = count <= PAGE && first === 0 ? [{}]
    : Array.from({ length: Math.min(PAGE, count - first) }, (_, at) => ({ partition: first + at }));
  const [{ groups }, ...answers] = await Promise.all([
    get(["groups"], { topic: name, cluster: true }, signal),
    ...questions.map((query) => get(["topics", name, "explain"], query, signal)),
  ]);
  const all = (field) => answers.flatMap((each) => each[field]);
  return { groups, partitions: all("partitions"), elsewhere: all("elsewhere"), now: answers[0].now_ms };
}

function chooser(first, count) {
  const from = (index) => changed({ from: index || null, segment: null });
  return form("toolbar", ({ index }) => go(from(Number(index))),
    h("input", { name: "index", type: "number", min: 0, max: count - 1, required: true,
      placeholder: "Partition", "aria-label": "Go to partition" }),
    h("button.button", {}, "Go"),
    h("span.row.push", {},
      h("span.faint", {}, `${first} to ${Math.min(first + PAGE, count) - 1} of ${count}`),
      stepLink("Previous", first > 0 && from(Math.max(first - PAGE, 0))),
      stepLink("Next", first + PAGE < count && from(first + PAGE))));
}

function positionsIn(groups, topic, partition) {
  return groups.flatMap((group) => group.offsets
    .filter((each) => each.topic === topic && each.partition === partition && each.offset >= 0)
    .map((each) => ({ ...each, group: group.id })));
}
