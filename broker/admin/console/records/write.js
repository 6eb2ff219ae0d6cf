// Writing one record.

import { post } from "../base/api.js";
import { typedToBase64 } from "../base/bytes.js";
import { h, useState } from "../base/dom.js";
import { ActionForm } from "../parts/actions.js";
import { bytesField, checkbox, field, parsePairs } from "../parts/fields.js";

export function WriteRecord({ topic, written, close }) {
  const [isTombstone, setTombstone] = useState(false);
  const isCompacted = topic.policy.includes("compact");

  async function run(given) {
    const record = {
      key_base64: given.key ? typedToBase64(given.key, given.key_as) : null,
      value_base64: isTombstone ? null : typedToBase64(given.value, given.value_as),
      headers: parsePairs(given.headers).map(([name, value]) => ({ name, value })),
      partition: given.partition ? Number(given.partition) : null,
    };
    const [{ partition, offset }] = (await post(["topics", topic.name, "records"],
      { records: [record] })).records;
    written();
    return `Wrote offset ${offset} of partition ${partition}.`;
  }

  const destroys = isTombstone && isCompacted;
  return h(ActionForm, { title: `Write to ${topic.name}`, verb: "Write", destroys, run, close },
    bytesField("Key", { name: "key", required: isCompacted, placeholder: isCompacted ? "" : "none" }),
    bytesField("Value", { name: "value", rows: 6, disabled: isTombstone }, "textarea"),
    checkbox("A tombstone, which has no value", { onChange: (event) => setTombstone(event.target.checked) }),
    destroys && h("p.notice.bad", {},
      "Compaction will then remove every earlier record with this key from the partition."),
    field("Headers, one on a line", { name: "headers", rows: 2, placeholder: "name=value" }, "textarea"),
    field("Partition",
      { name: "partition", type: "number", min: 0, max: topic.partition_count - 1, placeholder: "by key" }));
}
