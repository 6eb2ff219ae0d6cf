// The record browser. Unless it follows, it moves only when asked, so what is being read stays put.

import { address, amend, changed, go, parameters, path } from "../base/address.js";
import { useBroker } from "../base/broker.js";
import { preview } from "../base/bytes.js";
import { h, useRef, useState } from "../base/dom.js";
import { useTask } from "../base/polling.js";
import { counted, moment, number, visible } from "../base/words.js";
import { Action } from "../parts/actions.js";
import { loaded } from "../parts/notices.js";
import { stepLink, Table } from "../parts/table.js";
import { DownloadRecords } from "./download.js";
import { FILTERS, SearchForm } from "./form.js";
import { OpenRecord, recordLink } from "./record.js";
import { follow, page, queryOf } from "./search.js";
import { WriteRecord } from "./write.js";

const SCREENFUL = 15; // of rows
const COLUMNS = [
  { title: "Offset", kind: "number", cell: (record) => recordLink(number(record.offset), record) },
  { title: "Partition", kind: "number", cell: (record) => record.partition },
  { title: "Time (UTC)", kind: "tight", cell: (record) => h("span.faint", {}, moment(record.timestamp)) },
  { title: "Key", kind: "key", cell: (record) => line(record, "key", "none") },
  {
    title: "Value", kind: "value",
    cell: (record) => h("div", {}, line(record, "value", "tombstone"), headers(record)),
  },
];

export function RecordsTab({ topic }) {
  const { open: _, ...given } = parameters();
  const [asked, setAsked] = useState(0);
  const again = () => setAsked((times) => times + 1);
  const [view, stop] = useSearch(topic.name, given, asked);
  const isFiltered = FILTERS.some((each) => given[each]);
  const [before, after] = given.order === "oldest" ? ["Older", "Newer"] : ["Newer", "Older"];
  const isSearching = !view.stopped && !view.error && view.progress !== null;
  const steps = () => !given.follow && [
    stepLink(before, view.before && changed({ cursor: view.before, back: true })),
    stepLink(after, view.after && changed({ cursor: view.after, back: null })),
  ];

  function toggleFollowing() {
    go(changed({ follow: !given.follow, cursor: null, back: null, offset: null, order: null }));
  }

  function search(values) {
    if (values.offset && topic.partition_count === 1) values.partition = 0;
    go(address(path(), { ...values, follow: given.follow }));
    again();
  }

  return [
    h(SearchForm, { topic, given, search }),
    h("div.card", {},
      h("div.toolbar", {},
        h("button.button", { "aria-pressed": Boolean(given.follow), onClick: toggleFollowing }, "Follow live"),
        !topic.internal && h(Action, { label: "Write a record", form: WriteRecord, topic, written: again }),
        h(Action, { label: "Download", form: DownloadRecords, readOnly: true, topic: topic.name, given }),
        h("span.row.push", {},
          isSearching && h("span.row.loading", {},
            h("progress", { value: view.progress ?? 0, "aria-label": "Searched" }),
            h("button.button", { onClick: stop }, "Stop")),
          h("span.faint", { role: "status" }, !isSearching && summary(view, given)),
          steps())),
      view.unavailable?.map(({ partition, error }) =>
        h("p.notice.bad", {}, `Partition ${partition} cannot be read: ${error.message}`)),
      loaded({ data: view.records ?? (view.stopped && []), error: view.error }, (rows) => h(Table, {
        columns: COLUMNS, rows, id: (record) => `${record.partition}-${record.offset}`,
        empty: isSearching || view.stopped ? "Nothing found so far." : isFiltered ? "No record matches."
          : "There are no records here.",
      })),
      !given.follow && view.records?.length > SCREENFUL && h("div.toolbar.buttons", {}, steps())),
    h(OpenRecord, { topic }),
  ];
}

function useSearch(topic, given, asked) {
  const { schemas } = useBroker();
  const id = JSON.stringify([given, asked, schemas]);
  const [view, setView] = useState({});
  const stopper = useRef();
  const update = (changes) =>
    setView((last) => ({ ...(last.id === id && last), id, error: null, ...changes }));
  useTask(async (ending) => {
    const signal = AbortSignal.any([ending, (stopper.current = new AbortController()).signal]);
    try {
      const query = queryOf(given, schemas);
      const views = given.follow ? follow(topic, query, signal)
        : page(topic, query, given.cursor, Boolean(given.back), signal);
      let last;
      for await (last of views) {
        signal.throwIfAborted();
        update(last);
      }
      // Going back has reached the first page, which starts at the edge so that it is full.
      if (given.back && !last.before) amend({ cursor: null, back: null, offset: null });
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "UNKNOWN_TOPIC_ID" && given.cursor) amend({ cursor: null, back: null });
      else update({ error });
    }
  }, [id]);
  function stop() {
    stopper.current.abort();
    update({ stopped: true });
  }
  return [view.id === id ? view : {}, stop];
}

function summary({ records, stopped, progress, skipped }, given) {
  if (stopped) return `Stopped at ${Math.floor((progress ?? 0) * 100)}%`;
  if (given.follow) return skipped ? "Following. Some came too fast to show." : "Following";
  return records?.length > 0 && counted(records.length, "record");
}

function line(record, part, absent) {
  if (!record[part]) return h("span.tag", {}, record[part] === null ? absent : "empty");
  const { json, clipped } = record[`${part}_decoded`] ?? {};
  return h("div.data.line", {},
    json ? visible(json) + (clipped ? "…" : "") : preview(record[part], record[`${part}_size`]));
}

function headers(record) {
  const texts = record.headers.map(({ name, value, value_size: whole }) =>
    `${visible(name)}: ${value === null ? "null" : preview(value, whole)}`);
  return texts.length > 0 && h("div.data.line.faint", {}, texts.join(" · "));
}
