// The lines of two texts, merged: pairs of "same", "del" or "ins", and the line.

const MAX_CELLS = 16e6; // beyond it, all between the common start and end counts as replaced

export function difference(old, now) {
  let [head, tail] = [0, 0];
  const shorter = Math.min(old.length, now.length);
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const middle = (lines) => lines.slice(head, lines.length - tail);
  return [...marked("same", now.slice(0, head)), ...merged(middle(old), middle(now)),
    ...marked("same", now.slice(now.length - tail))];
}

// By their longest common subsequence.
function merged(old, now) {
  const lines = [];
  let [i, j] = [0, 0];
  if (old.length * now.length <= MAX_CELLS) {
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = now.length - 1; b >= 0; b--) {
        common[a][b] = old[a] === now[b] ? common[a + 1][b + 1] + 1
          : Math.max(common[a + 1][b], common[a][b + 1]);
      }
    }
    while (i < old.length && j < now.length) {
      const kind = old[i] === now[j] ? "same" : common[i + 1][j] >= common[i][j + 1] ? "del" : "ins";
      lines.push([kind, kind === "ins" ? now[j] : old[i]]);
      if (kind !== "ins") i++;
      if (kind !== "del") j++;
    }
  }
  return [...lines, ...marked("del", old.slice(i)), ...marked("ins", now.slice(j))];
}

function marked(kind, lines) {
  return lines.map((line) => [kind, line]);
}
