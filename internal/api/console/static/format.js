// Numbers as people read them.

export const count = (n) => Math.round(n).toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const short = (n) => (n < 10 ? String(Number(n.toFixed(1))) : count(n));

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${short(bytes / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 0.001) return `${count(seconds * 1e6)} µs`;
  if (seconds < 1) return `${short(seconds * 1000)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  if (seconds < 2 * 3600) return `${count(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${short(seconds / 3600)} h`;
  return `${short(seconds / 86400)} days`;
}

export const timeOfDay = (date) => date.toLocaleTimeString("en-GB");

export const moment = (date) =>
  date.toDateString() === new Date().toDateString() ? timeOfDay(date) : date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const list = (words) => new Intl.ListFormat("en-GB").format(words.map(String));

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
