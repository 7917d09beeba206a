// Where the user is. The URL holds all of it, so Reload, Back and links keep it:
// #keys?prefix=app/&after=app/m&key=app/z has one `after` for each page turned.

import { decodeName, encodeName } from "./names.js";

export function here() {
  const [view, query = ""] = location.hash.slice(1).split(/\?(.*)/s);
  const pairs = query.split("&").map((pair) => pair.split(/=(.*)/s));
  const all = (wanted) => pairs.filter(([name]) => name === wanted).map(([, value = ""]) => decodeName(value));
  return { view, prefix: all("prefix")[0], flat: all("flat").length > 0, after: all("after"), key: all("key")[0], create: all("new").length > 0 };
}

// link returns the URL of a place that differs from this one by the changes. An open
// editor is left behind, unless they name it.
export function link(changes) {
  const { view, prefix, flat, after, key, create } = { ...here(), key: undefined, create: false, ...changes };
  const pair = (name, value) => value !== undefined && `${name}=${encodeName(value).replaceAll("%2F", "/")}`;
  const query = [pair("prefix", prefix), flat && "flat", ...after.map((name) => pair("after", name)), pair("key", key), create && "new"].filter(Boolean);
  return `#${view}${query.length ? "?" : ""}${query.join("&")}`;
}

const arrive = () => dispatchEvent(new PopStateEvent("popstate"));

// go adds a step for Back to undo.
export function go(url) {
  history.pushState({ from: location.hash }, "", url);
  arrive();
}

// correct adds none.
export function correct(url) {
  history.replaceState(history.state, "", url);
  arrive();
}

// retreat goes to a URL, by undoing the last step if that came from there.
export const retreat = (url) => (history.state?.from === url ? history.back() : correct(url));

// scrolled is how far down the user was when they last saw this step, if they have. The
// browser's own memory of that fails, since the rows come later than it looks.
export const scrolled = () => history.state?.scrolled;

const noteScroll = () => scrollY !== scrolled() && history.replaceState({ ...history.state, scrolled: scrollY }, "");
for (const event of ["click", "scrollend", "beforeunload"]) addEventListener(event, noteScroll, true);
