// A table that sorts, filters and pages by the address, and becomes a list on a narrow screen.

import { amend, changed, parameters, wholeNumber } from "../base/address.js";
import { h } from "../base/dom.js";
import { number } from "../base/words.js";

const PAGE = 100;
const collator = new Intl.Collator("en", { numeric: true });

// A column has a `title`, and a row's `value` to sort and filter by, a `cell` to show, or both. Its
// `kind` is a class, such as "number". `id` tells rows apart. `name` starts the names of the table's
// parameters, and without one it shows all its rows as they come. `filter` labels its field.
export function Table({ name, columns, rows, id, empty, filter }) {
  const [sort, wanted = "", page] = ["sort", "filter", "page"]
    .map((each) => name && parameters()[`${name}.${each}`]);
  const matching = sorted(filtered(rows, columns, wanted), columns, sort);
  const last = Math.max(Math.ceil(matching.length / PAGE) - 1, 0);
  const at = Math.min(wholeNumber(page), last);
  const shown = name ? matching.slice(at * PAGE, (at + 1) * PAGE) : rows;
  const set = (changes) => amend({ [`${name}.page`]: null, ...changes });

  function heading({ title, value, kind }) {
    const order = { [title]: "ascending", [`-${title}`]: "descending" }[sort];
    const descends = order ? order === "ascending" : kind === "number";
    const onClick = () => set({ [`${name}.sort`]: descends ? `-${title}` : title });
    return h("th", { class: kind, scope: "col", "aria-sort": order },
      name && value && rows.length > 1 ? h("button", { type: "button", onClick }, title)
        : h("span", {}, title));
  }

  const step = (text, to) =>
    stepLink(text, to >= 0 && to <= last && changed({ [`${name}.page`]: to || null }));
  return [
    Boolean(filter && (rows.length || wanted)) && h("input", {
      type: "search", placeholder: filter, "aria-label": filter, value: wanted,
      onInput: (event) => set({ [`${name}.filter`]: event.target.value }),
    }),
    shown.length === 0 ? h("p.empty", {}, rows.length ? `Nothing matches “${wanted}”.` : empty)
      : h("table", {},
        h("thead", {}, h("tr", {}, columns.map(heading))),
        h("tbody", {}, shown.map((row) => h("tr", { key: id(row) }, columns.map((column) =>
          h("td", { class: column.kind, "data-title": column.title }, contentOf(column, row))))))),
    name && last > 0 && h("div.toolbar", {},
      h("span.faint", {},
        `${number(at * PAGE + 1)} to ${number(at * PAGE + shown.length)} of ${number(matching.length)}`),
      h("span.row.push", {}, step("Previous", at - 1), step("Next", at + 1))),
  ];
}

// It stays in place when it leads nowhere, so that it keeps the focus.
export function stepLink(text, href) {
  return h("a.button", { href: href || undefined, role: "link", tabIndex: href ? 0 : -1,
    "aria-disabled": !href }, text);
}

export function contentOf({ cell, value, kind }, row) {
  if (cell) return cell(row);
  return kind === "number" ? number(value(row)) : value(row);
}

function filtered(rows, columns, wanted) {
  const words = wanted.toLowerCase().split(/\s+/).filter(Boolean);
  const texts = columns.filter((each) => each.value && each.kind !== "number");
  return rows.filter((row) => words.every((word) =>
    texts.some((each) => String(each.value(row)).toLowerCase().includes(word))));
}

function sorted(rows, columns, sort = "") {
  const { value, kind } = columns.find((each) => each.title === sort.replace(/^-/, "")) ?? {};
  if (!value) return rows;
  const compare = kind === "number" ? (a, b) => (a ?? -1) - (b ?? -1) : collator.compare;
  return rows.sort((a, b) => compare(value(a), value(b)) * (sort.startsWith("-") ? -1 : 1));
}
