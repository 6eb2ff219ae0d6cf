// One record, whole, in a dialog that the address opens.

import { amend, changed, parameters } from "../base/address.js";
import { get } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { asHex, asText, fromBase64, hexDump, indentedJson, isReadable } from "../base/bytes.js";
import { h, useMemo, useState } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { copy, download } from "../base/saving.js";
import { moment, named, size, visible } from "../base/words.js";
import { Dialog } from "../parts/dialog.js";
import { loaded } from "../parts/notices.js";

export function recordLink(text, { partition, offset }) {
  const name = `Offset ${offset} of partition ${partition}`;
  return h("a", { href: changed({ open: `${partition}-${offset}` }), "aria-label": name }, text);
}

export function OpenRecord({ topic }) {
  const [, partition, offset] = parameters().open?.match(/^(\d+)-(\d+)$/) ?? [];
  return offset !== undefined && h(RecordDialog, { topic: topic.name, partition, offset });
}

function RecordDialog({ topic, partition, offset }) {
  const query = { partition, offset, limit: 1, committed: false, decode: useBroker().schemas };
  const state = useLoaded((signal) => get(["topics", topic, "records"], query, signal), [partition, offset]);
  const close = () => amend({ open: null });
  const file = `${topic}-${partition}-${offset}`;
  return h(Dialog, { title: `Offset ${offset} of partition ${partition}`, wide: true, close },
    h("button.button.corner", { onClick: close }, "Close"),
    loaded(state, ({ records: [record] }) => String(record?.offset) !== offset
      ? h("p.empty", {}, "No record has this offset. Cleanup may have removed it.")
      : [
        h("p.faint", {}, `${moment(record.timestamp)} UTC`),
        h(Bytes, { title: "Key", base64: record.key, decoded: record.key_decoded, absent: "none",
          file: `${file}.key` }),
        h(Bytes, { title: "Value", base64: record.value, decoded: record.value_decoded, absent: "tombstone",
          file: `${file}.value` }),
        record.headers.map(({ name, value }, at) =>
          h(Bytes, { title: `Header ${named(name)}`, base64: value, absent: "null",
            file: `${file}.header-${at}` })),
      ]));
}

function Bytes({ title, base64, decoded, absent, file }) {
  const data = useMemo(() => fromBase64(base64 ?? ""), [base64]);
  const forms = useMemo(() => formsOf(data, decoded?.json), [data]);
  const [chosen, choose] = useState(Object.keys(forms)[0]);
  const shown = useMemo(() => (forms[chosen] === null ? hexDump(data, innerWidth < 700 ? 8 : 16)
    : visible(forms[chosen])), [forms, chosen]);
  const [copied, setCopied] = useState("Copy");
  const onCopy = () =>
    copy(forms[chosen] ?? asHex(data)).then(() => setCopied("Copied"), () => setCopied("Not copied"));
  return h("section.part", { "aria-label": title },
    h("div.toolbar", {},
      h("h3", {}, title),
      h(base64 ? "span.faint" : "span.tag", {},
        base64 === null ? absent : base64 ? size(data.length) : "empty"),
      decoded && h("span.tag", {}, `${decoded.format} schema ${decoded.schema_id}`),
      base64 && h("span.row.push", {},
        h("span.switch", {}, Object.keys(forms).map((name) =>
          h("button.button.small", { "aria-pressed": name === chosen, onClick: () => choose(name) }, name))),
        h("button.button.small", { onClick: onCopy, onBlur: () => setCopied("Copy") }, copied),
        h("button.button.small", { onClick: () => download(file, [data]) }, "Download"))),
    decoded?.error && h("p.notice", {}, visible(decoded.error)),
    base64 && h("pre.data", { tabIndex: 0, class: chosen === "Hex" ? "unwrapped" : "" }, shown));
}

// The ways to show the bytes, the best first, each with its text. Hex is made only when chosen.
function formsOf(data, decoded) {
  if (decoded) return { Decoded: indentedJson(decoded) ?? decoded, Hex: null };
  const text = asText(data);
  const json = text && indentedJson(text);
  return isReadable(text) ? { ...(json && { JSON: json }), Text: text, Hex: null }
    : { Hex: null, ...(text && { Text: text }) };
}
