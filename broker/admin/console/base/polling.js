// Loads what a component shows, and keeps it fresh.

import { mayPass } from "./api.js";
import { useEffect, useState } from "./dom.js";

const PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 10e3;
const BUSY_SHARE = 0.2; // of the time, at most, that the broker spends on one question
const LATE_MS = 3000;

const sleepers = new Set();

// Gives `data`, the last answer, and `at`, its time; `error`, if the last attempt failed; and
// `late`, if this one takes long. All start afresh when one of `inputs` changes.
export function usePolled(load, inputs) {
  return useRepeated(load, inputs, () => true);
}

// The same, but it stops at the first answer.
export function useLoaded(load, inputs) {
  return useRepeated(load, inputs, (error) => error && mayPass(error));
}

function useRepeated(load, inputs, goesOn) {
  const id = JSON.stringify(inputs);
  const [state, setState] = useState({});
  useTask(async (signal) => {
    const update = (changes) =>
      signal.aborted || setState((last) => ({ ...(last.id === id && last), id, ...changes }));
    for (let error = null; !signal.aborted; error = null) {
      const began = Date.now();
      const timer = setInterval(() => Date.now() - began >= LATE_MS && update({ late: true }), PAUSE_MS);
      try {
        update({ data: await load(signal), at: Date.now(), error, late: false });
      } catch (failure) {
        update({ error: (error = failure), late: false });
      }
      clearInterval(timer);
      if (!goesOn(error)) return;
      const took = Date.now() - began;
      await pause(error || took >= LATE_MS * 2 ? PAUSE_MS : Math.min(took / BUSY_SHARE, LONGEST_PAUSE_MS));
    }
  }, inputs);
  return state.id === id ? state : {};
}

// Runs `work` with a signal that tells it when the component has gone, or its inputs have changed.
export function useTask(work, inputs) {
  useEffect(() => {
    const ending = new AbortController();
    work(ending.signal);
    return () => ending.abort();
  }, [JSON.stringify(inputs)]);
}

// Lasts a second at least, unless `refresh` ends it, and for as long as nobody can see the page.
export function pause(ms = PAUSE_MS) {
  return new Promise((resume) => {
    const wake = () => document.hidden || (sleepers.delete(wake) && resume());
    sleepers.add(wake);
    setTimeout(wake, Math.max(ms, PAUSE_MS));
  });
}

export function refresh() {
  for (const wake of [...sleepers]) wake();
}

document.addEventListener("visibilitychange", refresh);
