// Where a strip's blocks and labels go. Places and widths are shares of the strip's width.

import { sum } from "../base/words.js";

const MIN_SHARE = 0.006; // so that an empty segment can be seen and clicked
const DELETED_SHARE = 0.15;
const MAX_LABEL_PIXELS = 250; // as in strip.css

export const STATES = {
  active: "active",
  closed: "closed",
  dirty: "dirty",
  clean: "clean",
  expired: "about to be deleted",
  deleted: "awaiting unlink",
};

// Where a segment is, if that is not on the disk alone.
export const LOCATIONS = { both: "on disk and in the bucket", bucket: "only in the bucket" };

// From left to right: files that have left the log, and then its segments.
export function blocksOf(partition) {
  const segments = partition.segments.map((segment) => ({
    id: String(segment.base_offset),
    state: segment.expired ? "expired" : segment.state,
    size: segment.size,
    drawn: segment.size,
    segment,
  }));
  const waiting = sum(partition.deleted, (files) => files.size);
  // They can outweigh the log many times over, so they alone are not always to scale.
  const drawn = Math.min(waiting, partition.size * DELETED_SHARE || waiting);
  return waiting ? [{ id: "deleted", state: "deleted", size: waiting, drawn }, ...segments] : segments;
}

export function bytesOf(partition) {
  return sum(blocksOf(partition), (block) => block.drawn);
}

export function layOut(blocks, scale) {
  const least = Math.min(MIN_SHARE, 0.3 / blocks.length);
  const shares = blocks.map((block) => Math.max(block.drawn / (scale || 1), least));
  const squeeze = Math.max(sum(shares), 1);
  let right = 0;
  return blocks.map((block, index) => {
    const width = shares[index] / squeeze;
    right += width;
    return { ...block, left: right - width, width };
  });
}

// Within a segment, offsets are taken to be evenly spread.
export function placeOf(offset, blocks) {
  const block = blocks.find((each) => each.segment?.end_offset > offset);
  if (!block) return blocks.at(-1).left + blocks.at(-1).width;
  const { base_offset: first, end_offset: end } = block.segment;
  return block.left + (offset > first ? (block.width * (offset - first)) / (end - first) : 0);
}

const ruler = document.createElement("canvas").getContext("2d");

// Each label takes the nearest lane in which it covers no other. `shift` is from its mark, in pixels.
export function inLanes(marks, pixels) {
  ruler.font = `11.5px ${getComputedStyle(document.body).fontFamily}`;
  const lanes = [];
  return marks.map((mark) => {
    // Measured with zeros, because the page's digits are all as wide.
    const width = Math.min(ruler.measureText(mark.text.replace(/\d/g, "0")).width + 9, MAX_LABEL_PIXELS);
    const x = mark.at * pixels;
    const from = x + width > pixels ? Math.max(x - width - 2, 0) : x + 1;
    let lane = lanes.findIndex((taken) => taken.every(([a, b]) => from + width + 4 <= a || b + 4 <= from));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push([from, from + width]);
    return { ...mark, lane, shift: from - x };
  });
}
