// Creating a topic, growing it, and deleting it.

import { address, go } from "../base/address.js";
import { get, post, send } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h, useState } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { counted, named, size } from "../base/words.js";
import { ActionForm } from "../parts/actions.js";
import { choice, field, parsePairs } from "../parts/fields.js";

const POLICIES = [
  ["", "The broker's default"],
  ["delete", "Delete old records"],
  ["compact", "Keep each key's latest record"],
  ["compact,delete", "Both"],
];

export function CreateTopic({ close }) {
  const { brokers } = useBroker();
  async function run({ name, partitions, replicas, policy, settings }) {
    const config = Object.fromEntries(parsePairs(settings).map(([key, value]) => [key, value.trim()]));
    const topic = await post(["topics"], {
      name: name.trim(),
      partitions: Number(partitions) || undefined,
      replication_factor: Number(replicas) || undefined,
      config: { "cleanup.policy": policy || undefined, ...config },
    });
    go(address(["topics", topic.name]));
    return `Created ${topic.name} with ${counted(topic.partition_count, "partition")}.`;
  }
  const count = { type: "number", min: 1, placeholder: "default" };
  return h(ActionForm, { title: "Create a topic", verb: "Create", run, close },
    field("Name", { name: "name", required: true }),
    h("div.fields", {},
      field("Partitions", { name: "partitions", ...count }),
      brokers.length > 1 && field("Replication factor", { name: "replicas", max: brokers.length, ...count })),
    choice("Cleanup", { name: "policy" }, POLICIES),
    field("Other settings, one on a line",
      { name: "settings", rows: 3, placeholder: "retention.ms=86400000" }, "textarea"));
}

export function AddPartitions({ topic: { name, partition_count: had }, close }) {
  async function run({ total }) {
    const topic = await send("PATCH", ["topics", name], { partitions: Number(total) });
    return `${name} now has ${counted(topic.partition_count, "partition")}.`;
  }
  return h(ActionForm, { title: `Add partitions to ${name}`, verb: "Add", run, close },
    field("Partitions in all",
      { name: "total", type: "number", min: had + 1, required: true, placeholder: `now ${had}` }),
    h("p", {}, "Partitions cannot be removed. A key's new records may go to another partition than its old ones."));
}

export function DeleteTopic({ topic, close }) {
  const { name } = topic;
  const [typed, setTyped] = useState("");
  const groups = useLoaded((signal) => get(["groups"], { topic: name, cluster: true }, signal),
    [name]).data?.groups ?? [];
  async function run() {
    await send("DELETE", ["topics", name]);
    go(address(["topics"]));
    return `Deleted ${name}, which had ${size(topic.size)} here.`;
  }
  return h(ActionForm, { title: `Delete ${name}?`, verb: "Delete", destroys: true,
    ready: typed.trim() === name, run, close },
    h("p", {}, `Every record in its ${counted(topic.partition_count, "partition")} goes for good: `,
      `${size(topic.size)} on this broker.`),
    groups.length > 0 && h("p", {},
      `So do the offsets that these groups have in it: ${groups.map((each) => named(each.id)).join(", ")}.`),
    field("Type the topic's name to confirm", { onInput: (event) => setTyped(event.target.value) }));
}
