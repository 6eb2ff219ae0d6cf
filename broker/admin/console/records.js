// The record browser. It moves only when asked, so that what is being read stays put.

import { get } from "./api.js";
import { address, failure, fill, form, h, link, table } from "./dom.js";
import { bytes, moment, number, visible } from "./words.js";

const PAGE = 50;
const CLIP_BYTES = 2048;

export function recordsTab(name, partition = "0", offset = String(-PAGE)) {
  const chosenPartition = h("input", { type: "number", min: 0, required: true, value: partition });
  const chosenOffset = h("input", { type: "number", placeholder: "latest", value: offset < 0 ? "" : offset });
  const [steps, list] = [h("span.row.push"), h("div.card")];
  const step = (text, to) => link(text, "topics", name, "records", partition, to);

  async function load() {
    try {
      const query = { offset, limit: PAGE, clip: CLIP_BYTES };
      const page = await get(["topics", name, "partitions", partition, "records"], query);
      const { start_offset: start, end_offset: end, next_offset: next } = page;
      const first = Math.max(Math.min(offset < 0 ? end + Number(offset) : Number(offset), end), start);
      fill(steps,
        h("span.faint", {}, `log start ${number(start)} · end ${number(end)}`),
        first > start && [step("Oldest", start), step("Older", Math.max(first - PAGE, start))],
        next < end && [step("Newer", next), step("Latest", -PAGE)]);
      const headings = [">Offset", ">Time (UTC)", "Key", "Value", "Headers"];
      fill(list, table(headings, page.records.map(row), "There are no records here."));
    } catch (error) {
      fill(list, failure(error));
    }
  }

  function go() {
    const wanted = address("topics", name, "records", chosenPartition.value, chosenOffset.value || -PAGE);
    if (wanted === location.hash) load();
    else location.hash = wanted;
  }

  load();
  const chooser = form(go,
    h("label", {}, "Partition ", chosenPartition), h("label", {}, "From offset ", chosenOffset),
    h("button.button", {}, "Show"), steps);
  return { element: h("div", {}, chooser, list), refresh() {} };
}

function row(record) {
  const data = (base64, whole, absent) =>
    base64 === null ? h("span.tag", {}, absent) : h("span.data", {}, bytes(base64, whole));
  return [
    number(record.offset),
    h("span.faint", {}, moment(record.timestamp)),
    data(record.key, record.key_size, "none"),
    data(record.value, record.value_size, "tombstone"),
    record.headers.map(({ name, value }) => h("div.data", {}, `${visible(name)}: `, data(value, 0, "null"))),
  ];
}
