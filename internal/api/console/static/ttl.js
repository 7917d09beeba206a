// A time to live, as people write it. The field reads all that the console prints.

const units = [
  { ms: 86_400_000, label: "d", pattern: /^d(ays?)?$/ },
  { ms: 3_600_000, label: "h", pattern: /^(h|hrs?|hours?)$/ },
  { ms: 60_000, label: "min", pattern: /^(m|mins?|minutes?)$/ },
  { ms: 1000, label: "s", pattern: /^(s|secs?|seconds?)$/ },
  { ms: 1, label: "ms", pattern: /^ms$/ },
];
const [minMs, maxMs] = [100, 30 * 86_400_000];
const term = /(\d*\.?\d+) *([a-z]+) */g;

// parseTTL returns milliseconds, or 0 for a key that never expires.
export function parseTTL(source) {
  const plain = source.trim().toLowerCase().replace(/^in /, "").replace(/,(?=\d{3})/g, "");
  if (["", "none", "never", "–"].includes(plain)) return 0;
  const sum = [...plain.matchAll(term)].reduce((total, [, n, unit]) => total + n * units.find(({ pattern }) => pattern.test(unit))?.ms, 0);
  if (plain.replace(term, "") || Number.isNaN(sum)) throw new Error(`“${source}” is not a time to live; write a number with a unit, such as 30 s, 5 min, 12 h or 2 days, or leave it empty`);
  if (sum < minMs || sum > maxMs) throw new Error(`“${source}” is too ${sum < minMs ? "short" : "long"}: a time to live is from 100 ms to 30 days. Leave it empty for a key that never expires`);
  return Math.round(sum);
}

// formatTTL loses nothing, so a save keeps the TTL that the key had.
export function formatTTL(ms) {
  const parts = units.map((unit, i) => [Math.floor((ms % (units[i - 1]?.ms ?? Infinity)) / unit.ms), unit.label]);
  return parts.filter(([n]) => n > 0).flat().join(" ");
}

export const ttlOf = (item) => Math.round(1000 * (item?.ttl ?? 0));

// tieOf names what an item ends with, "lock" or "lease", or is undefined.
export const tieOf = (item) => ["lock", "lease"].find((owner) => item?.[owner]);

// lifetime says in words how long an item lives.
export const lifetime = (item) => (tieOf(item) ? `the life of its ${tieOf(item)}` : formatTTL(ttlOf(item)) || "none");
