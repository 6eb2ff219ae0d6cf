// What to search for. Its fields are named as the address's parameters are.

import { h, useLayoutEffect, useRef } from "../base/dom.js";
import { bytesField, checkbox, choice, field, form } from "../parts/fields.js";

export const FILTERS = ["contains", "key", "header", "since", "until"];
const RARE = ["header", "since", "until", "offset", "order", "match_case", "uncommitted"];

export function SearchForm({ topic, given, search }) {
  const { cursor: _, back: __, follow: ___, ...shown } = given;
  const more = useRef();
  // The address changes under the form when the reader goes back, or follows a link.
  useLayoutEffect(() => {
    more.current.closest("form").reset();
    more.current.open ||= RARE.some((each) => given[each]);
  }, [JSON.stringify(shown)]);

  const named = (name, rest) => ({ name, defaultValue: given[name] ?? "", ...rest });
  const flag = (name) => ({ name, defaultChecked: Boolean(given[name]) });
  const time = { placeholder: "2026-03-01 12:00" };
  return form("search", search,
    h("div.fields", {},
      field("Value contains", named("contains")),
      bytesField("Key", named("key", { format: given.key_as })),
      field("Partition",
        named("partition", { type: "number", min: 0, max: topic.partition_count - 1, placeholder: "all" })),
      h("button.button.primary", {}, "Search")),
    h("details", { ref: more },
      h("summary", {}, "More filters"),
      h("div.fields", {},
        field("Header", named("header", { placeholder: "name or name=value" })),
        field("Since (UTC)", named("since", time)),
        field("Until (UTC)", named("until", time)),
        field("From offset", named("offset", { type: "number", min: 0 })),
        choice("Order", { name: "order", chosen: given.order ?? "" },
          [["", "Newest first"], ["oldest", "Oldest first"]])),
      h("div.row", {},
        checkbox("Match letter case", flag("match_case")),
        checkbox("Include open and aborted transactions", flag("uncommitted")))));
}
