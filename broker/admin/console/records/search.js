// Fills a page of records. The broker searches a bounded stretch at a time, so this keeps asking.

import { get, mayPass } from "../base/api.js";
import { typedToBase64 } from "../base/bytes.js";
import { pause } from "../base/polling.js";
import { parseMoment } from "../base/words.js";

const PAGE = 50;
const FOLLOWED = 200;
const CLIP_BYTES = 300;

// The API's arguments for what the form has put in the address. Throws if something is mistyped.
export function queryOf(given, decode) {
  return {
    decode,
    contains: given.contains,
    ignore_case: given.contains && !given.match_case,
    key_base64: given.key && typedToBase64(given.key, given.key_as),
    header: given.header,
    since: given.since && parseMoment(given.since.trim()),
    until: given.until && parseMoment(given.until.trim()),
    partition: given.partition,
    offset: given.offset,
    order: given.order ?? "newest",
    committed: !given.uncommitted,
  };
}

// Each of the two below yields the view so far: `records`, `unavailable`, `error` while the broker
// is away, and `progress` from 0 to 1 until it is done.

// `back` asks for the page before `cursor`. The last view has the cursors `before` and `after`,
// where there is more on that side.
export async function* page(topic, query, cursor, back, signal) {
  const order = (query.order === "newest") === back ? "oldest" : "newest";
  const ask = (from, limit) => read(topic, { ...query, order, cursor: from, limit }, signal);
  let [records, next, near, done] = [[], cursor, null, 0];
  let view;
  do {
    const answer = yield* ask(next, PAGE - records.length);
    records = [...records, ...answer.records];
    near ??= answer.start_cursor;
    next = answer.next;
    done += answer.offsets_read;
    const behind = (cursor || query.offset) && near;
    view = {
      records: back ? records.toReversed() : records,
      unavailable: answer.unavailable,
      [back ? "after" : "before"]: behind,
      [back ? "before" : "after"]: next,
    };
    yield { ...view, progress: done / (done + answer.offsets_left || 1) };
  } while (next && records.length < PAGE);
  // Offsets may be left that hold no record, and those should not look like another page.
  const beyond = next && (yield* ask(next, 1));
  const isLast = !beyond || (!beyond.next && beyond.records.length === 0);
  yield { ...view, ...(isLast && { [back ? "before" : "after"]: null }), progress: null };
}

// The newest records, and then each that arrives. `skipped` is set once they came too fast to show.
export async function* follow(topic, query, signal) {
  const ask = (more) => read(topic, { ...query, offset: null, ...more }, signal);
  for (let skipped = false; ; skipped = true) {
    let { records, start_cursor: cursor, unavailable } = yield* ask({ order: "newest", limit: PAGE });
    for (let isBehind = false; ;) {
      yield { records, unavailable, skipped, progress: null };
      if (!isBehind) await pause();
      const answer = yield* ask({ order: "oldest", cursor, limit: FOLLOWED });
      isBehind = answer.next !== null;
      if (isBehind && answer.records.length === FOLLOWED) break;
      records = [...answer.records.toReversed(), ...records].slice(0, FOLLOWED);
      ({ end_cursor: cursor, unavailable } = answer);
    }
  }
}

// One request, made again for as long as its failure may pass.
async function* read(topic, query, signal) {
  for (;;) {
    signal.throwIfAborted();
    try {
      return await get(["topics", topic, "records"], { ...query, clip: CLIP_BYTES }, signal);
    } catch (error) {
      if (!mayPass(error)) throw error;
      yield { error };
      await pause();
    }
  }
}
