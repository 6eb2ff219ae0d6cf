// One partition's log, drawn to scale. Elements last across updates, so that changes glide.

import { h } from "./dom.js";
import { number, size, visible } from "./words.js";

const MIN_SHARE = 0.006; // of the width, so that an empty segment can be seen and clicked
const DELETED_SHARE = 0.15;
const LABEL_PIXELS = 62;
const CROWD = 200;
const MAX_GROUPS = 8;

export const STATES = {
  active: "active",
  closed: "closed",
  dirty: "dirty",
  clean: "clean",
  expired: "about to be deleted",
  deleted: "awaiting unlink",
};

// The blocks from left to right: files that have left the log, and then its segments.
export function blocksOf(partition) {
  const segments = partition.segments.map((segment) => ({
    id: String(segment.base_offset),
    state: segment.expired ? "expired" : segment.state,
    size: segment.size,
    drawn: segment.size,
    segment,
  }));
  const waiting = partition.deleted.reduce((sum, files) => sum + files.size, 0);
  // They can outweigh the log many times over, so they alone are not always to scale.
  const drawn = Math.min(waiting, partition.size * DELETED_SHARE || waiting);
  return waiting ? [{ id: "deleted", state: "deleted", size: waiting, drawn }, ...segments] : segments;
}

export function bytesOf(partition) {
  return blocksOf(partition).reduce((sum, block) => sum + block.drawn, 0);
}

export class Strip {
  // Without `choose` it is a miniature, with no labels and no marks.
  constructor(choose) {
    this.choose = choose;
    this.segments = h("div.segments");
    this.above = h("div.marks.above", { hidden: !choose });
    this.below = h("div.marks.below", { hidden: !choose });
    const kind = choose ? "div.strip" : "div.miniature";
    this.element = h(kind, { inert: !choose }, this.above, this.segments, this.below);
  }

  // `scale` is how many bytes the whole width stands for.
  update(partition, scale, positions = [], chosen = null) {
    const blocks = layOut(blocksOf(partition), scale);
    const pixels = this.segments.clientWidth;
    this.segments.classList.toggle("crowded", blocks.length > CROWD);
    keep(this.segments, blocks, () => h("button"), (element, block) => {
      const name = block.segment ? `segment ${block.id}` : "deleted files";
      element.className = `segment ${block.state}`;
      element.style.left = `${block.left * 100}%`;
      element.style.width = `${block.width * 100}%`;
      element.textContent = this.choose && block.width * pixels > LABEL_PIXELS ? size(block.size) : "";
      element.title = element.ariaLabel = `${name}: ${STATES[block.state]}, ${size(block.size)}`;
      element.ariaPressed = block.id === chosen;
      element.onclick = () => this.choose(block.id);
    });
    if (!this.choose) return;

    const mark = (id, offset, text = `${id} ${number(offset)}`) =>
      ({ id, text, at: placeOf(offset, blocks) });
    drawMarks(this.above, [
      mark("log start", partition.start_offset),
      partition.cleaner_offset !== null && mark("cleaner checkpoint", partition.cleaner_offset),
      partition.last_stable_offset < partition.high_watermark &&
        mark("open transaction", partition.last_stable_offset),
      mark("high watermark", partition.high_watermark),
    ].filter(Boolean));
    const furthestBehind = [...positions].sort((a, b) => a.offset - b.offset).slice(0, MAX_GROUPS);
    drawMarks(this.below, furthestBehind.map(({ group, offset, lag }) => {
      const where = offset < partition.start_offset ? "below the log start" : `lag ${number(lag)}`;
      return mark(group, offset, `${visible(group)}, ${where}`);
    }));
  }
}

function layOut(blocks, scale) {
  const least = Math.min(MIN_SHARE, 0.3 / blocks.length);
  const shares = blocks.map((block) => Math.max(block.drawn / (scale || 1), least));
  const squeeze = Math.max(shares.reduce((sum, share) => sum + share), 1);
  let right = 0;
  return blocks.map((block, index) => {
    const width = shares[index] / squeeze;
    right += width;
    return { ...block, left: right - width, width };
  });
}

// Within a segment, offsets are taken to be evenly spread.
function placeOf(offset, blocks) {
  const block = blocks.find((each) => each.segment?.end_offset > offset);
  if (!block) return blocks.at(-1).left + blocks.at(-1).width;
  const { base_offset: first, end_offset: end } = block.segment;
  return block.left + (offset > first ? (block.width * (offset - first)) / (end - first) : 0);
}

// Each label takes the nearest lane in which it covers no other.
function drawMarks(container, marks) {
  const lanes = [];
  keep(container, marks, () => h("div.mark", {}, h("span")), (element, { text, at }) => {
    const label = element.firstChild;
    label.textContent = label.title = text;
    const width = label.offsetWidth + 6;
    const x = at * container.clientWidth;
    const flipped = x + width > container.clientWidth;
    const [from, to] = flipped ? [x - width, x] : [x, x + width];
    let lane = lanes.findIndex((taken) => taken.every(([a, b]) => to <= a || b <= from));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push([from, to]);
    element.classList.toggle("flipped", flipped);
    element.style.left = `${at * 100}%`;
    element.style.setProperty("--lane", lane);
  });
  // It never shrinks, or the page would jump whenever two labels part.
  const had = Number(container.style.getPropertyValue("--lanes"));
  container.style.setProperty("--lanes", Math.max(had, lanes.length));
}

// Gives the container one child for each item, reusing those that it has by `id`.
function keep(container, items, make, update) {
  const stale = new Map(Array.from(container.children, (child) => [child.dataset.id, child]));
  for (const item of items) {
    const element = stale.get(item.id) ?? container.appendChild(make());
    stale.delete(item.id);
    element.dataset.id = item.id;
    update(element, item);
  }
  stale.forEach((element) => element.remove());
}
