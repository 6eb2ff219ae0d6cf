// How far the backup in the bucket has come.

import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { moment, size, span, visible } from "../base/words.js";
import { loaded, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";

const COLUMNS = [
  { title: "Bucket", kind: "name", cell: ({ url }) => h("span.data", {}, url) },
  {
    title: "Last point (UTC)", kind: "tight",
    cell: ({ last_point_ms: at }) => (at === null ? "none since the start" : moment(at).slice(0, 19)),
  },
  {
    title: "Age", kind: "tight",
    cell: ({ age_ms: age, late }) => h("span.tag", { class: late ? "bad" : "good" }, span(age)),
  },
  {
    title: "Stored", kind: "number",
    cell: ({ stored_bytes: bytes }) => (bytes === null ? "unknown" : size(bytes)),
  },
];

export function Bucket() {
  const state = usePolled((signal) => get(["bucket"], {}, signal), []);
  return section("Backup", loaded(state, (bucket) => [
    h(Table, { columns: COLUMNS, rows: [bucket], id: (each) => each.url }),
    bucket.problem && h("p.notice", {}, visible(bucket.problem)),
  ]));
}
