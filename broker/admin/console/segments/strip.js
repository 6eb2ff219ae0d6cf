// One partition's log, drawn to scale, with marks for its offsets and its readers.

import { get } from "../base/api.js";
import { h, useLayoutEffect, useRef, useState } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named, number, size } from "../base/words.js";
import { blocksOf, bytesOf, inLanes, layOut, LOCATIONS, placeOf, STATES } from "./layout.js";

const LABEL_PIXELS = 62;
const CROWD = 200;
const MAX_GROUPS = 8;
const STEPS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };

// `scale` is how many bytes the whole width stands for. `positions` are groups' offsets.
export function Strip({ partition, scale, positions, losses, chosen, choose }) {
  const [element, pixels] = useWidth();
  const blocks = layOut(blocksOf(partition), scale);
  const stop = blocks.find((each) => each.id === chosen) ?? blocks.at(-1); // the one that Tab reaches
  const mark = (id, offset, text = `${id} ${number(offset)}`, kind = "") =>
    ({ id, text, kind, at: placeOf(offset, blocks) });
  const offsets = [
    mark("log start", partition.start_offset),
    partition.cleaner_offset !== null && mark("cleaner checkpoint", partition.cleaner_offset),
    partition.last_stable_offset < partition.high_watermark
      && mark("open transaction", partition.last_stable_offset),
    mark("high watermark", partition.high_watermark),
    ...losses.map(({ first_offset: first, end_offset: end }) =>
      mark(`lost ${first}`, first, `lost ${number(first)} to ${number(end - 1)}`, "bad")),
  ];
  const furthestBehind = positions.toSorted((a, b) => a.offset - b.offset).slice(0, MAX_GROUPS);
  const readers = furthestBehind.map(({ group, offset, lag }) => {
    const where = offset < partition.start_offset ? "below the log start" : `lag ${number(lag)}`;
    return mark(group, offset, `${named(group)}, ${where}`);
  });

  function segment(block) {
    const what = block.segment ? `segment ${block.id}` : "deleted files";
    const facts = [STATES[block.state], size(block.size), LOCATIONS[block.segment?.location]];
    const name = `${what}: ${facts.filter(Boolean).join(", ")}`;
    return h("button", {
      ...drawn(block), title: name, "aria-label": name, "aria-pressed": block.id === chosen,
      tabIndex: block === stop ? 0 : -1, onClick: () => choose(block.id),
    }, block.width * pixels > LABEL_PIXELS && size(block.size));
  }

  function onKeyDown({ key, target }) {
    target[STEPS[key]]?.focus();
  }

  return h("div.strip", { ref: element },
    h(Marks, { side: "above", marks: offsets.filter(Boolean), pixels }),
    h("div.segments", { class: crowding(blocks), role: "toolbar", "aria-label": "Segments", onKeyDown },
      blocks.map(segment)),
    h(Marks, { side: "below", marks: readers, pixels }));
}

// Each costs the broker an explanation, so it asks only while it can be seen.
export function Miniature({ name }) {
  const [element, isSeen] = useSeen();
  const last = useRef();
  const explain = (signal) => get(["topics", name, "explain"], { partition: 0 }, signal);
  const { data } = usePolled(async (signal) => (isSeen ? explain(signal) : null), [isSeen]);
  const partition = (last.current = data?.partitions[0] ?? last.current);
  const blocks = partition ? layOut(blocksOf(partition), bytesOf(partition)) : [];
  return h("div.miniature", { ref: element, "aria-hidden": true },
    h("div.segments", { class: crowding(blocks) }, blocks.map((block) => h("span", drawn(block)))));
}

function drawn({ id, state, segment, left, width }) {
  const style = { left: `${left * 100}%`, width: `${width * 100}%` };
  return { key: id, class: `segment ${state} ${segment?.location ?? ""}`, style };
}

function crowding(blocks) {
  return blocks.length > CROWD ? "crowded" : "";
}

function Marks({ side, marks, pixels }) {
  const placed = pixels ? inLanes(marks, pixels) : [];
  const lanes = useRef(0); // it never shrinks, or the page would jump whenever two labels part
  lanes.current = Math.max(lanes.current, ...placed.map((each) => each.lane + 1));
  return h(`div.marks.${side}`, { style: { "--lanes": lanes.current } },
    placed.map(({ id, text, kind, at, lane, shift }) =>
      h("div.mark", { key: id, class: kind, style: { left: `${at * 100}%`, "--lane": lane } },
        h("span", { title: text, style: { left: `${shift}px` } }, text))));
}

function useWidth() {
  return useObserved(ResizeObserver, (entry) => entry.contentRect.width);
}

function useSeen() {
  return useObserved(IntersectionObserver, (entry) => entry.isIntersecting);
}

function useObserved(Observer, read) {
  const element = useRef();
  const [value, setValue] = useState(0);
  useLayoutEffect(() => {
    const observer = new Observer((entries) => setTimeout(setValue, 0, read(entries.at(-1))));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, value];
}
