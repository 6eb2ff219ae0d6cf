// What will become of each record of one key, and erasing them all.

import { changed, go, parameters } from "../base/address.js";
import { post } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { typedToBase64 } from "../base/bytes.js";
import { h, useState } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { counted, moment, number, size, sum, visible } from "../base/words.js";
import { Action, ActionForm } from "../parts/actions.js";
import { bytesField, form } from "../parts/fields.js";
import { countdown, loaded, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";
import { OpenRecord, recordLink } from "../records/record.js";
import { removed } from "./commands.js";

export function KeyHistory({ topic }) {
  const { key, key_as: format } = parameters();
  const [asked, setAsked] = useState(0);
  const again = () => setAsked((times) => times + 1);
  function submit(values) {
    go(changed({ ...values, "versions.page": null }));
    again();
  }
  return section("Why is a key still here?",
    form("toolbar", submit,
      bytesField("Key", { name: "key", defaultValue: key ?? "", format, required: true }),
      h("button.button", {}, "Explain key")),
    key && h(Versions, { key: asked, topic, typed: key, format, again }),
    h(OpenRecord, { topic }));
}

function Versions({ topic, typed, format, again }) {
  const { now_ms: now } = useBroker();
  const state = useLoaded(async () =>
    post(["topics", topic.name, "explain"], { key_base64: typedToBase64(typed, format) }), [typed, format]);
  const columns = [
    { title: "Offset", kind: "number", cell: (each) => recordLink(number(each.offset), each) },
    { title: "Partition", kind: "number", cell: (each) => each.partition },
    { title: "Time (UTC)", kind: "tight", cell: (each) => moment(each.timestamp) },
    {
      title: "Value", kind: "tight",
      cell: (each) => (each.value_size === null ? "tombstone" : size(each.value_size)),
    },
    {
      title: "Fate", kind: "long",
      cell: ({ fate }) => h("span", {}, visible(fate.text), " ", countdown(fate, now)),
    },
  ];
  return loaded(state, ({ partitions, elsewhere }) => {
    const rows = partitions.flatMap(({ partition, versions }) =>
      versions.map((each) => ({ ...each, partition })));
    const older = sum(partitions, (each) => each.versions_left_out);
    const erase = { topic: topic.name, typed, format, count: rows.length + older, again };
    return [
      h(Table, { name: "versions", columns, rows, id: (each) => `${each.partition}-${each.offset}`,
        empty: "No record on this broker has this key." }),
      h("div.toolbar", {},
        older > 0 && h("span.faint", {}, `${counted(older, "older record")} left out.`),
        !topic.internal && rows.length + elsewhere.length > 0
          && h("span.push", {},
            h(Action, { label: "Erase this key", kind: "danger", form: Erase, ...erase }))),
    ];
  });
}

function Erase({ topic, typed, format, count, again, close }) {
  async function run() {
    const report = await post(["topics", topic, "erase"], { key_base64: typedToBase64(typed, format) });
    again();
    const { waiting_for: brokers, in_bucket: inBucket, in_histories: histories } = report;
    return [
      removed(report),
      brokers.length > 0 && `These brokers erase it when they return: ${brokers.join(", ")}.`,
      inBucket && "It is still in the bucket, and goes once every broker can reach that.",
      histories.length > 0 && `The bucket's other histories may hold it: ${histories.join(", ")}.`,
    ].filter(Boolean).join("\n");
  }
  return h(ActionForm, { title: "Erase this key?", verb: "Erase", destroys: true, run, close },
    h("p.data", {}, visible(typed)),
    h("p", {}, `Every record with this key goes for good, from every replica of ${topic}. `,
      `This broker has ${counted(count, "record")} with it.`));
}
