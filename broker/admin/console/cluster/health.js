// What is wrong, and whether cleanup is paused, with the ways out of each.

import { get, post } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { counted, moment, size, visible } from "../base/words.js";
import { Action, ActionForm } from "../parts/actions.js";
import { loaded } from "../parts/notices.js";

const SHOWN = 20;
const LOSSES = ["records_lost", "folder_missing", "journal_damaged"];

// Those of one `topic`, or all.
export function Warnings({ topic }) {
  const { unwell, cleanup } = useBroker();
  const reasons = unwell.filter((each) => !topic || each.topic === topic || each.kind === "disk_full");
  const notice = (key, kind, text, action) =>
    h(`div.notice.toolbar${kind}`, { key }, h("span", {}, text), action);
  return [
    reasons.slice(0, SHOWN).map((reason) => notice(reason.text, ".bad", visible(reason.text),
      LOSSES.includes(reason.kind)
        && h(Action, { label: "Accept the loss", kind: "small", form: AcceptLoss, reason }))),
    reasons.length > SHOWN && notice("more", ".bad",
      `And ${counted(reasons.length - SHOWN, "more reason")}: cordwood health --strict lists them.`),
    !topic && Object.entries(cleanup.uncleanable).slice(0, SHOWN)
      .map(([name, cause]) => notice(name, "", `${name} cannot be compacted: ${cause}`)),
    cleanup.paused && notice("paused", "", pauseText(cleanup.paused),
      h(Action, { label: "Resume cleanup", kind: "small", form: Resume })),
  ];
}

function pauseText({ since_ms: since, cause }) {
  const why = cause === "restored" ? ", when this broker was restored" : "";
  return `Cleanup is paused since ${moment(since).slice(0, 16)} UTC${why}. `
    + "Nothing expires or is compacted, so the disk can fill.";
}

function AcceptLoss({ reason: { topic, partition }, close }) {
  const all = useBroker().unwell.filter((each) =>
    LOSSES.includes(each.kind) && each.topic === topic && each.partition === partition);
  async function run() {
    const { accepted } = await (topic ? post(["topics", topic, "accept-loss"], { partition })
      : post(["journal", "accept-loss"]));
    return `Accepted: ${accepted.join("; ")}.`;
  }
  return h(ActionForm, { title: "Accept the loss?", verb: "Accept", destroys: true, run, close },
    all.map((each) => h("p.notice.bad", {}, visible(each.text))),
    h("p", {}, "The broker goes on without these records, and stops reporting them. ",
      "If a backup has them, restore it instead."));
}

function Resume({ close }) {
  const preview = useLoaded(expiredByTopic, []);
  async function run() {
    await post(["cleanup", "resume"]);
    return "Cleanup has resumed.";
  }
  return h(ActionForm, { title: "Resume cleanup?", verb: "Resume", destroys: true, run, close },
    h("p", {}, "Retention, compaction and the expiry of offsets start again, on every broker."),
    h("div.preview", {}, loaded(preview, whatExpires)));
}

function whatExpires(expired) {
  if (expired.length === 0) return h("p", {}, "Nothing on this broker is past its retention.");
  return [
    h("p", {}, "On this broker, retention will delete:"),
    h("ul.scrolls", {}, expired.map(([name, bytes]) => h("li", {}, `${size(bytes)} of ${name}`))),
  ];
}

async function expiredByTopic(signal) {
  const expired = [];
  for (const { name, size: held } of (await get(["topics"], {}, signal)).topics) {
    const bytes = held && (await get(["topics", name, "explain"], {}, signal)).would_free_bytes;
    if (bytes) expired.push([name, bytes]);
  }
  return expired;
}
