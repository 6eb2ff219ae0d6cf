// The schema registry's subjects.

import { get } from "../base/api.js";
import { h, link } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named } from "../base/words.js";
import { loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";

const COLUMNS = [
  {
    title: "Subject", kind: "name", value: (each) => each.name,
    cell: ({ name, deleted }) =>
      [link(named(name), ["schemas", name]), deleted && [" ", h("span.tag", {}, "deleted")]],
  },
  { title: "Format", value: (each) => each.format },
  { title: "Compatibility", value: (each) => each.compatibility },
  { title: "Latest version", kind: "number", value: (each) => each.latest_version },
  { title: "Schema id", kind: "number", value: (each) => each.latest_id, cell: (each) => each.latest_id },
];

export function SubjectsPage() {
  const state = usePolled((signal) => get(["subjects"], {}, signal), []);
  return [
    h("div.heading", {}, h("h1", {}, "Schemas")),
    loaded(state, ({ subjects }) => h("div.card", {}, h(Table, {
      name: "subjects", columns: COLUMNS, rows: subjects, id: (each) => each.name, filter: "Filter subjects",
      empty: "No schemas yet. A serializer registers one, and so does cordwood schemas register.",
    }))),
  ];
}
