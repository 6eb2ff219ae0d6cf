// Saves what a search matches as lines of JSON, in the form that `cordwood produce --from-json` reads.

import { get } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { asText, fromBase64 } from "../base/bytes.js";
import { h, useEffect, useMemo } from "../base/dom.js";
import { download } from "../base/saving.js";
import { counted, number, size } from "../base/words.js";
import { ActionForm } from "../parts/actions.js";
import { field } from "../parts/fields.js";
import { queryOf } from "./search.js";

const MAX_RECORDS = 100_000;
const MAX_BYTES = 256 * 2 ** 20;
const REQUEST_RECORDS = 5000;

export function DownloadRecords({ topic, given, close }) {
  const { schemas } = useBroker();
  const closing = useMemo(() => new AbortController(), []);
  useEffect(() => () => closing.abort(), []);

  async function ask(query) {
    try {
      return await get(["topics", topic, "records"], query, closing.signal);
    } catch (error) {
      throw closing.signal.aborted ? new Error("The download was stopped.") : error;
    }
  }

  async function run({ most }) {
    const [query, lines] = [queryOf(given, schemas), []];
    let [cursor, bytes] = [undefined, 0];
    while (cursor !== null && lines.length < most && bytes < MAX_BYTES) {
      const limit = Math.min(most - lines.length, REQUEST_RECORDS);
      const answer = await ask({ ...query, cursor, limit });
      const [missing] = answer.unavailable;
      if (missing) throw new Error(`Partition ${missing.partition} cannot be read: ${missing.error.message}`);
      for (const record of answer.records) {
        lines.push(lineOf(topic, record));
        bytes += lines.at(-1).length;
      }
      cursor = answer.next;
    }
    // Always oldest first, so that writing them again keeps each key's latest value last.
    download(`${topic}.jsonl`, query.order === "newest" ? lines.reverse() : lines);
    const rest = cursor === null ? "" : " The search had not reached its end.";
    return `Downloaded ${counted(lines.length, "record")}.${rest}`;
  }

  return h(ActionForm, { title: "Download records", verb: "Download", run, close },
    h("p", {}, `The ${given.order ?? "newest"} records that this search matches, whole, `,
      `as a line of JSON each: ${size(MAX_BYTES)} at most.`),
    field(`How many, up to ${number(MAX_RECORDS)}`,
      { name: "most", type: "number", min: 1, max: MAX_RECORDS, defaultValue: 1000, required: true }));
}

function lineOf(topic, { partition, offset, timestamp, key, value, headers }) {
  const listed = headers.map((each) => ({ name: each.name, ...bytes("value", each.value) }));
  const parts = { ...bytes("key", key), ...bytes("value", value), headers: listed };
  return `${JSON.stringify({ topic, partition, offset, timestamp, ...parts })}\n`;
}

function bytes(name, base64) {
  const text = base64 && asText(fromBase64(base64));
  return base64 && text === null ? { [`${name}_base64`]: base64 } : { [name]: text };
}
