// A topic's partitions, live, with the commands and questions of cleanup.

import { get, post } from "./api.js";
import { button, failure, fill, form, h, link, table } from "./dom.js";
import { countdown, PartitionCard } from "./partition.js";
import { bytesOf, STATES } from "./strip.js";
import { counted, moment, number, size, visible } from "./words.js";

const PAGE = 12; // partitions

export function segmentsTab(name, from = "0") {
  const first = Math.max(Math.floor(Number(from)) || 0, 0);
  const cards = new Map();
  const [legend, outcome, list, footer, answer] = ["div.row.legend", "div", "div", "div", "div"].map((tag) => h(tag));
  const commands = ["Roll", "Expire", "Compact"].map((title) =>
    button(`${title} now`, () => steer(name, title.toLowerCase(), outcome)));
  const element = h("div", {},
    h("div.row", {}, legend, h("span.row.push", {}, commands)), outcome, list, footer,
    h("div.row", {}, keyForm(name, answer), whatIfForm(name, answer)), answer);

  async function refresh(topic) {
    const compacted = topic.policy.includes("compact");
    commands[2].hidden = !compacted;
    const states = Object.keys(STATES).filter((state) =>
      compacted ? state !== "closed" : state !== "clean" && state !== "dirty");
    fill(legend, states.map((state) => h("span", {}, h(`i.swatch.${state}`), STATES[state])));

    const [{ groups, complete }, ...answers] = await Promise.all([
      get(["groups"], { topic: name }),
      ...questions(topic.partition_count, first).map((query) => get(["topics", name, "explain"], query)),
    ]);
    const partitions = answers.flatMap((each) => each.partitions);
    for (const index of cards.keys()) {
      if (!partitions.some((each) => each.partition === index)) cards.delete(index);
    }
    const shown = partitions.map(({ partition: index }) =>
      cards.get(index) ?? cards.set(index, new PartitionCard(name)).get(index));
    if (shown.length !== list.children.length || shown.some((card) => !card.element.isConnected)) {
      list.replaceChildren(...shown.map((card) => card.element));
    }
    const scale = Math.max(...partitions.map(bytesOf));
    partitions.forEach((partition, at) =>
      shown[at].update(partition, scale, positionsIn(groups, name, partition.partition), answers[0].now_ms));
    fill(footer,
      answers.flatMap((each) => each.elsewhere).map(({ partition, brokers }) =>
        h("p.card.faint", {}, `Partition ${partition} has no replica here. Its brokers: ${brokers.join(", ")}.`)),
      !complete && h("p.faint", {}, "Only the groups that this broker coordinates are marked."),
      h("div.row", {},
        first > 0 && link("Earlier partitions", "topics", name, "segments", Math.max(first - PAGE, 0)),
        first + PAGE < topic.partition_count && link("Later partitions", "topics", name, "segments", first + PAGE)));
  }

  return { element, refresh };
}

function questions(count, first) {
  if (count <= PAGE) return [{}];
  return Array.from({ length: Math.min(PAGE, count - first) }, (_, at) => ({ partition: first + at }));
}

function positionsIn(groups, topic, partition) {
  return groups.flatMap((group) => group.offsets
    .filter((each) => each.topic === topic && each.partition === partition && each.offset >= 0)
    .map((each) => ({ ...each, group: group.id })));
}

async function showing(place, work) {
  fill(place, h("p.notice", {}, "Working…"));
  fill(place, await work().catch(failure));
}

function steer(name, action, place) {
  return showing(place, async () => {
    const report = await post(["topics", name, action]);
    const segments = counted(report.partitions.reduce((sum, each) => sum + each.segments, 0), "segment");
    const summary = {
      roll: `Closed ${segments}.`,
      expire: `Deleted ${segments} and freed ${size(report.freed_bytes)}.`,
      compact: `Removed ${counted(report.records_removed, "record")} and freed ${size(report.freed_bytes)}.`,
    }[action];
    const notes = report.partitions.map((each) => each.note && [h("br"), `Partition ${each.partition}: ${visible(each.note)}`]);
    return h("p.notice", {}, summary, notes);
  });
}

function keyForm(name, place) {
  const key = h("input", { type: "text", placeholder: "A key", ariaLabel: "Key" });
  return form(() => showing(place, async () => {
    const { partitions, now_ms: now } = await post(["topics", name, "explain"], { key: key.value });
    const rows = partitions.flatMap(({ partition, versions }) => versions.map((each) => [
      partition,
      number(each.offset),
      moment(each.timestamp),
      each.value_size === null ? "tombstone" : size(each.value_size),
      [visible(each.fate.text), " ", countdown(each.fate.due_ms, now)],
    ]));
    const older = partitions.reduce((sum, each) => sum + each.versions_left_out, 0);
    return h("div.card", {},
      table([">Partition", ">Offset", ">Time (UTC)", ">Value", "Fate"], rows, "No record here has this key."),
      older > 0 && h("p.faint", {}, `${counted(older, "older record")} left out.`));
  }), key, h("button.button", {}, "Explain key"));
}

function whatIfForm(name, place) {
  const setting = h("input", {
    type: "text", placeholder: "retention.ms=3600000", ariaLabel: "Setting", required: true, pattern: ".+=.*",
  });
  return form(() => showing(place, async () => {
    const [key, value] = setting.value.split(/=(.*)/).map((part) => part.trim());
    const answer = await post(["topics", name, "explain"], { what_if: { [key]: value } });
    const freed = size(answer.would_free_bytes);
    return h("p.notice", {}, `With ${key}=${value}, cleanup would free ${freed} now. Nothing was changed.`);
  }), setting, h("button.button", {}, "What if"));
}
